#include "harness/scenario/scenario.h"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <system_error>

#include <fmt/core.h>

#include "harness/scenario/api.h"
#include "harness/scenario/gates.h"
#include "harness/scenario/overrides.h"
#include "harness/scenario/placeholders.h"
#include "harness/scenario/secrets.h"
#include "harness/scenario/section.h"
#include "harness/scenario/server.h"
#include "harness/scenario/stages.h"
#include "harness/scenario/workload.h"
#include "harness/scenario/yaml/encoding.h"
#include "harness/scenario/yaml/reader.h"
#include "harness/scenario/yaml/scalars.h"
#include "harness/scenario/yaml/writer.h"

namespace llmbench::harness {
namespace {

// Only at the start of a line, since a reply may hold those characters too.
constexpr const char* engine_prompt = "\n> ";

std::optional<Tracing> read_tracing(const Setting& setting) {
  Tracing tracing;
  if (setting.node.is_map()) {
    const Section section(setting);
    if (const auto keep = section.find("keep")) {
      tracing.keep_all = keep->choice({"all", "recent"}) == "all";
    }
    if (const auto events = section.find("device_events")) tracing.device_events = events->is_on();
    if (const auto names = section.find("kernel_names")) tracing.kernel_names = names->is_on();
    return tracing;
  }
  const auto enabled = to_switch(setting.node.text);
  if (!enabled) setting.fail_expecting("true, false, {keep: all} or {keep: recent}");
  return *enabled ? std::optional(tracing) : std::nullopt;
}

reports::LatencyTargets read_goodput(const Setting& setting) {
  const Section section(setting);
  const auto target = [&](std::string_view key) {
    const auto limit = section.find(key);
    return limit ? std::optional(limit->number(0.001, 1e9)) : std::nullopt;
  };
  const reports::LatencyTargets targets{target("ttft_ms"), target("tpot_ms"), target("e2e_ms")};
  if (!targets.any()) setting.fail("give at least one of ttft_ms, tpot_ms and e2e_ms");
  return targets;
}

Scenario read_scenario(const Section& top, const std::filesystem::path& file) {
  Scenario scenario;
  scenario.folder = std::filesystem::absolute(file).parent_path();
  scenario.name = top.require("name").text();
  if (const auto api = top.find("api")) scenario.api = read_api(Section(*api));
  const ApiKind kind = scenario.api.kind;
  scenario.server = read_server(top.require("server"), kind);
  if (auto* engine = std::get_if<EngineServer>(&scenario.server.kind))
    engine->model = fill_in(engine->model, {{folder_placeholder, scenario.folder}});
  if (kind == ApiKind::standard_input && !scenario.api.prompt &&
      std::holds_alternative<EngineServer>(scenario.server.kind)) {
    scenario.api.prompt = engine_prompt;
  }
  if (const auto workload = top.find("workload"))
    scenario.workload = read_workload(Section(*workload), scenario);
  if (const auto goodput = top.find("goodput")) scenario.goodput = read_goodput(*goodput);
  if (const auto gates = top.find("gates")) scenario.gates = read_gates(*gates, scenario);
  scenario.stages = read_stages(top.require("stages"), scenario);
  if (const auto watchdog = top.find("watchdog")) {
    if (const auto stall = Section(*watchdog).find("stall")) scenario.stall = stall->duration();
  }
  if (const auto trace = top.find("trace")) scenario.tracing = read_tracing(*trace);
  if (const auto save = top.find("save_text")) scenario.save_text = save->is_on();
  return scenario;
}

// The name goes into the document, so that a copy saved under another file name keeps it.
void add_default_name(yaml::TreeNode& root, const std::filesystem::path& file) {
  if (const yaml::TreeNode* name = root.find("name"); name != nullptr && !name->is_null()) return;
  std::string stem = file.stem().string();
  if (yaml::trim(stem).empty() || !yaml::is_utf8(stem)) stem = "scenario";
  std::erase_if(root.entries, [](const yaml::Entry& entry) { return entry.key.text == "name"; });
  root.entries.insert(
      root.entries.begin(),
      {{"name", root.origin}, {yaml::TreeNode::Kind::scalar, root.origin, stem, true}});
}

void check_size(std::string_view document, const std::filesystem::path& file,
                std::string_view subject) {
  if (document.size() <= yaml::max_document_bytes) return;
  throw std::runtime_error(fmt::format("{}:1:1: {} is larger than the limit of {} KiB",
                                       file.string(), subject, yaml::max_document_bytes / 1024));
}

// Stops just past the limit, so that a file with no end is refused like any other large one.
std::string read_up_to_limit(const std::filesystem::path& file) {
  const auto close = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close)> stream(std::fopen(file.c_str(), "rbe"));
  std::string bytes(yaml::max_document_bytes + 1, '\0');
  if (stream) bytes.resize(std::fread(bytes.data(), 1, bytes.size(), stream.get()));
  if (!stream || std::ferror(stream.get()) != 0) {
    const std::string reason = std::generic_category().message(errno);
    throw std::runtime_error(
        fmt::format("{}: cannot read the scenario: {}", file.string(), reason));
  }
  return bytes;
}

}  // namespace

Scenario load_scenario(const std::filesystem::path& file,
                       const std::vector<std::string>& overrides) {
  return parse_scenario(read_up_to_limit(file), file, overrides);
}

Scenario parse_scenario(std::string_view bytes, const std::filesystem::path& file,
                        const std::vector<std::string>& overrides) {
  check_size(bytes, file, "the file");
  yaml::TreeNode root = yaml::read_document(yaml::decode_source(bytes, file.string()));
  if (root.is_null() && overrides.empty()) {
    root.origin.fail("the scenario is empty; it needs server and stages");
  }
  if (root.is_null()) root.kind = yaml::TreeNode::Kind::map;
  if (!root.is_map()) Setting{root}.fail_expecting("a scenario: a map with server and stages");

  apply_overrides(overrides, root);
  add_default_name(root, file);
  Scenario scenario = read_scenario(Section({root}), file);
  locate_files(scenario.api.route, scenario.folder);

  mask_secrets(root, scenario.api.secrets);
  if (!scenario.save_text) mask_prompts(root);
  scenario.resolved_yaml = yaml::write_document(root);
  check_size(scenario.resolved_yaml, file, "with its aliases and overrides, the scenario");
  return scenario;
}

}  // namespace llmbench::harness
