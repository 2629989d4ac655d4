#include "harness/scenario/server.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "harness/scenario/section.h"
#include "harness/scenario/shell_words.h"
#include "harness/scenario/url.h"
#include "harness/scenario/yaml/scalars.h"
#include "harness/scenario/yaml/typography.h"

namespace llmbench::harness {
namespace {

using Environment = std::map<std::string, std::string>;

constexpr std::string_view port_placeholder = "{port}";
constexpr int max_tp = 64;
constexpr int max_engine_size = 100'000'000;

bool mentions_port(std::string_view text) {
  return text.find(port_placeholder) != std::string_view::npos;
}

EngineServer read_engine(const Section& section) {
  EngineServer engine;
  if (const auto model = section.find("model")) engine.model = model->text();
  if (const auto tp = section.find("tp")) engine.tp = tp->positive_int(max_tp);
  if (const auto device = section.find("device")) {
    engine.device = device->choice({"auto", "cpu", "cuda"});
  }
  if (const auto fault = section.find("fault")) engine.fault = fault->text();

  const auto size = [&](std::string_view key) {
    const auto setting = section.find(key);
    return setting ? std::optional(setting->positive_int(max_engine_size)) : std::nullopt;
  };
  engine.max_num_seqs = size("max_num_seqs");
  engine.max_num_batched_tokens = size("max_num_batched_tokens");
  engine.max_num_queued_reqs = size("max_num_queued_reqs");
  engine.max_model_len = size("max_model_len");
  engine.kv_blocks = size("kv_blocks");
  return engine;
}

std::string read_url(const Setting& setting) {
  std::string url = setting.text();
  std::string with_port = url;
  while (mentions_port(with_port)) {
    with_port.replace(with_port.find(port_placeholder), port_placeholder.size(), "65535");
  }
  try {
    parse_url(with_port);
  } catch (const std::invalid_argument& error) {
    setting.fail(error.what());
  }
  return url;
}

std::vector<std::string> read_words(const Setting& setting) {
  if (setting.node.is_list()) {
    std::vector<std::string> words;
    for (const Setting& word : setting.items()) words.push_back(word.verbatim());
    return words;
  }
  if (!setting.node.is_scalar()) setting.fail_expecting("a list of arguments");
  // A block scalar is exempt from the reader's check, and is how long commands get pasted.
  if (const auto found = yaml::find_lookalike(setting.node.text)) {
    setting.fail(fmt::format("{}, as an item of a list", found->complaint));
  }
  try {
    return split_shell_words(setting.verbatim());
  } catch (const std::invalid_argument& error) {
    setting.fail(error.what());
  }
}

std::vector<std::string> read_argv(const Setting& setting) {
  auto argv = read_words(setting);
  if (argv.empty() || argv.front().empty()) setting.fail("it names no program");
  if (const size_t equals = argv.front().find('='); equals < argv.front().find('/')) {
    setting.fail(fmt::format("it must start with a program; set {} under server.env",
                             yaml::excerpt(argv.front().substr(0, equals))));
  }
  return argv;
}

CommandServer read_command(const Section& server, const Environment& env) {
  CommandServer command{read_argv(server.require("command"))};
  if (const auto url = server.find("url")) command.url = read_url(*url);

  const bool learns_port =
      std::ranges::any_of(command.argv, mentions_port) ||
      std::ranges::any_of(env, mentions_port, &Environment::value_type::second);
  if (mentions_port(command.url) && !learns_port) {
    server.fail({"command", "url", "env"},
                "cannot tell where the command listens; pass it \"{port}\" in an argument or in "
                "env, or give a url with a fixed port");
  }
  return command;
}

RunningServer read_running_server(const Section& server, const Environment& env) {
  RunningServer running{read_url(server.require("url"))};
  if (mentions_port(running.url)) {
    server.fail({"url", "command"},
                "{port} needs a command to pass it to; give the port of the running server");
  }
  if (!env.empty()) {
    server.fail({"env", "url", "command", "engine"},
                "env cannot reach a server that already runs; remove it, or add a command");
  }
  return running;
}

Environment read_environment(const Setting& setting) {
  if (!setting.node.is_map()) setting.fail("expected a map, as in {NAME: value}");
  Environment env;
  for (const auto& [name, value] : setting.node.entries) {
    if (name.text.empty() ||
        name.text.find_first_of(std::string_view("= \0", 3)) != std::string::npos) {
      name.origin.fail(fmt::format(
          "{}: a variable's name may not be empty or hold \"=\" or a space", setting.path));
    }
    const Setting variable{value, fmt::format("{}.{}", setting.path, name.text)};
    if (value.is_null()) variable.fail("it has no value; write \"\" for an empty one");
    env[name.text] = variable.verbatim();
  }
  return env;
}

}  // namespace

Server read_server(const Setting& setting) {
  const Section section(setting);
  Server server;
  if (const auto env = section.find("env")) server.env = read_environment(*env);
  if (const auto timeout = section.find("startup_timeout")) {
    server.startup_timeout = timeout->duration();
  }

  if (const auto engine = section.find_even_if_null("engine")) {
    for (std::string_view rival : {"command", "url"}) {
      if (!section.find(rival)) continue;
      section.fail({"engine", rival}, fmt::format("give engine or {}, not both", rival));
    }
    server.kind = read_engine(Section(*engine));
  } else if (section.find("command")) {
    server.kind = read_command(section, server.env);
  } else if (section.find("url")) {
    server.kind = read_running_server(section, server.env);
  } else {
    section.fail({"engine", "command", "url"}, "one of engine, command or url is required");
  }
  return server;
}

void mask_environment(yaml::TreeNode& server) {
  yaml::TreeNode* env = server.find("env");
  if (env == nullptr) return;
  for (auto& [name, value] : env->entries) {
    // The placeholder stays, since a command may learn its port from nowhere else.
    if (value.text == port_placeholder) continue;
    value.text = mentions_port(value.text) ? "***{port}" : "***";
  }
}

}  // namespace llmbench::harness
