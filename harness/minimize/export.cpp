#include "harness/minimize/export.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include <fmt/format.h>

#include "harness/scenario/placeholders.h"
#include "harness/scenario/secret_text.h"
#include "harness/scenario/secrets.h"
#include "harness/scenario/shell_words.h"
#include "harness/scenario/yaml/scalars.h"

namespace llmbench::minimize {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::string_view folder_variable = "LLMBENCH_SCENARIO_DIR";

bool is_in(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  return !name.empty() && !name.starts_with('/') && fs::exists(folder / name, ignored);
}

// Whether some word, in a script or after a flag too, may be a path or a Python module there.
bool refers_to(const fs::path& folder, std::string_view text) {
  while (!text.empty()) {
    const std::string word(text.substr(0, text.find_first_of(" \t\n\"'=:;,|&<>()")));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    const std::string package = word.substr(0, word.find_first_of("./"));
    if (is_in(folder, word.substr(0, word.find('/'))) || is_in(folder, package) ||
        (!package.empty() && is_in(folder, package + ".py")))
      return true;
  }
  return false;
}

class Anchor {
 public:
  explicit Anchor(const Home& home) : home_(home) {}

  void anchor_server(TreeNode& server) const {
    Words settings;
    if (TreeNode* env = find_path(server, {"env"})) {
      for (auto& [name, value] : env->entries) {
        settings.push_back(value.text);
        value.text = with_folder(value.text);
        // The engine has no command that could be given its folder back.
        if (find_path(server, {"command"}) == nullptr && value.text.find('/') != std::string::npos)
          anchor_if_there(&value);
      }
    }
    if (TreeNode* command = find_path(server, {"command"})) anchor_command(*command, settings);
    anchor_if_there(find_path(server, {"engine", "model"}));

    // All about a server that already runs starts at the scenario's folder.
    if (TreeNode* restart = find_path(server, {"restart"}))
      anchor_command(*restart, {}, home_.scenario_folder);
    for (const char* key : {"traces", "logs"})
      anchor_files(find_path(server, {key}), home_.scenario_folder);
    TreeNode* pid = find_path(server, {"pid"});
    if (pid != nullptr && !harness::yaml::to_number(harness::yaml::trim(pid->text)))
      anchor_files(pid, home_.scenario_folder);
  }

  // A path that was typed with --set starts at the working folder in any case.
  void anchor_files(TreeNode* node, const fs::path& start = {}) const {
    if (node == nullptr) return;
    for (TreeNode& item : node->items) anchor_files(&item, start);
    if (!node->is_scalar()) return;
    const bool is_typed = node->origin.source->override_number > 0;
    node->text = (is_typed || start.empty() ? home_.working_folder : start) /
                 with_folder(std::string(harness::yaml::trim(node->text)));
  }

  // For what may also be the name of a model.
  void anchor_if_there(TreeNode* node) const {
    if (node == nullptr) return;
    const std::string prefix = node->text.starts_with("random:") ? "random:" : "";
    node->text.erase(0, prefix.size());
    if (harness::mentions(node->text, harness::folder_placeholder) ||
        is_in(home_.working_folder, node->text))
      anchor_files(node);
    node->text.insert(0, prefix);
  }

 private:
  std::string with_folder(const std::string& text) const {
    return harness::fill_in(text, {{harness::folder_placeholder, home_.scenario_folder}});
  }

  // No word can be known for a path, so the command is given its folders back instead.
  void anchor_command(TreeNode& command, Words texts, const fs::path& start = {}) const {
    Words words = command.is_list() ? Words{} : harness::split_shell_words(command.text);
    for (const TreeNode& item : command.items) words.push_back(item.text);
    texts.insert(texts.end(), words.begin(), words.end());
    const auto is_relative = [&](auto& text) { return refers_to(home_.working_folder, text); };
    const auto names_variable = [](auto& text) { return text.find(folder_variable) != text.npos; };

    Words anchored;
    if (!start.empty()) {
      anchored = {"-C", start};
    } else if (std::ranges::any_of(texts, is_relative)) {
      anchored = {"-C", home_.working_folder};
    }
    if (std::ranges::any_of(texts, names_variable))
      anchored.push_back(fmt::format("{}={}", folder_variable, home_.scenario_folder.string()));
    if (!anchored.empty()) anchored.insert(anchored.begin(), "env");
    for (const std::string& word : words) anchored.push_back(with_folder(word));
    if (anchored == words) return;
    command = {.kind = TreeNode::Kind::list};
    for (std::string& word : anchored) command.items.push_back(make_text(std::move(word)));
  }

  const Home& home_;
};

// A run masks every variable, but a server needs those that are no secret. It inherits the others.
void restore_environment(TreeNode& masked, const TreeNode& written, Words& advice) {
  masked.entries.clear();
  for (auto [name, value] : written.entries) {
    Words found;
    harness::find_secrets(name.text, value.text, found);
    const auto is_literal = [&text = value.text](const std::string& secret) {
      return !secret.empty() && text.find(secret) != std::string::npos;
    };
    // Only llmbench can fill in the port, so such a variable has to stay.
    const bool holds_port = harness::mentions(value.text, harness::port_placeholder);
    if (holds_port) harness::mask_in_text(value.text, found);
    if (holds_port || std::ranges::none_of(found, is_literal)) {
      put(masked, name.text, std::move(value));
    } else {
      advice.push_back(fmt::format("Export {}, which the server inherits.", name.text));
    }
  }
}

std::string variable_for(std::string_view header) {
  std::string variable = "HEADER_";
  for (const unsigned char letter : header)
    variable += std::isalnum(letter) != 0 ? static_cast<char>(std::toupper(letter)) : '_';
  return variable;
}

bool is_secret_header(const std::string& name, const TreeNode& value) {
  TreeNode scenario;
  TreeNode headers;
  put(headers, name, value);
  put(scenario, "headers", std::move(headers));
  Words found;
  harness::mask_secrets(scenario, found);
  // "${KEY}" and "Bearer ${KEY}" only say where the secret is.
  std::string_view text = value.text;
  for (const std::string_view scheme : {"Bearer ", "Basic ", "Token "}) {
    if (text.starts_with(scheme)) text.remove_prefix(scheme.size());
  }
  const bool is_a_variable = text.starts_with("${") && text.find('}') == text.size() - 1;
  return !found.empty() && !is_a_variable;
}

void restore_headers(TreeNode& masked, const TreeNode& written, Words& advice) {
  masked = written;
  for (auto& [name, value] : masked.entries) {
    if (!is_secret_header(name.text, value)) continue;
    const std::string variable = variable_for(name.text);
    value = make_text("${" + variable + "}");
    advice.push_back(
        fmt::format("Export {} with the value of the header {}.", variable, name.text));
  }
}

void find_masks(const TreeNode& node, const std::string& path, Words& paths) {
  if (node.text.find(harness::secret_mask) != std::string::npos) paths.push_back(path);
  for (size_t index = 0; index < node.items.size(); ++index)
    find_masks(node.items[index], fmt::format("{}.{}", path, index), paths);
  for (const auto& [key, value] : node.entries)
    find_masks(value, path.empty() ? key.text : path + "." + key.text, paths);
}

}  // namespace

void anchor_paths(TreeNode& scenario, const Home& home) {
  const Anchor anchor(home);
  anchor.anchor_server(*scenario.find("server"));
  for (const char* key : {"ca_file", "cert_file", "key_file"})
    anchor.anchor_files(find_path(scenario, {"api", "tls", key}));
  anchor.anchor_if_there(find_path(scenario, {"workload", "tokenizer"}));
  anchor.anchor_files(find_path(scenario, {"workload", "dataset"}));
  for (TreeNode& stage : scenario.find("stages")->items) {
    for (const char* key : {"dataset", "replay"}) anchor.anchor_files(find_path(stage, {key}));
  }
}

Words withhold_secrets(TreeNode& scenario) {
  TreeNode written = scenario;
  Words found;
  harness::mask_secrets(scenario, found);

  Words advice;
  if (const TreeNode* env = find_path(written, {"server", "env"}))
    restore_environment(*find_path(scenario, {"server", "env"}), *env, advice);
  if (const TreeNode* headers = find_path(written, {"api", "headers"}))
    restore_headers(*find_path(scenario, {"api", "headers"}), *headers, advice);
  Words masked;
  Words starred;
  find_masks(scenario, "", masked);
  find_masks(written, "", starred);
  for (const std::string& path : masked) {
    if (std::ranges::count(starred, path) == 0)
      advice.push_back(fmt::format("Write the secret in place of *** in {}.", path));
  }
  return advice;
}

}  // namespace llmbench::minimize
