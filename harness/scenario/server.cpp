#include "harness/scenario/server.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include <fmt/core.h>

#include "harness/scenario/placeholders.h"
#include "harness/scenario/section.h"
#include "harness/scenario/shell_words.h"
#include "harness/scenario/url.h"
#include "harness/scenario/yaml/scalars.h"
#include "harness/scenario/yaml/typography.h"

namespace llmbench::harness {
namespace {

using Environment = std::map<std::string, std::string>;

constexpr int max_tp = 64;
constexpr int max_pid = 1 << 22;
constexpr size_t most_logs = 256;
constexpr int max_engine_size = 100'000'000;
constexpr int max_engine_threads = 1024;

bool mentions_port(std::string_view text) {
  return mentions(text, port_placeholder);
}

EngineServer read_engine(const Section& section) {
  EngineServer engine;
  if (const auto model = section.find("model")) engine.model = model->text();
  if (const auto tp = section.find("tp")) engine.tp = tp->positive_int(max_tp);
  if (const auto device = section.find("device")) {
    engine.device = device->choice({"auto", "cpu", "cuda"});
  }
  if (const auto dtype = section.find("dtype")) {
    engine.dtype = dtype->choice({"auto", "bf16", "f16", "f32"});
  }
  if (const auto threads = section.find("threads"))
    engine.threads = threads->positive_int(max_engine_threads);
  if (const auto graphs = section.find("cuda_graphs")) engine.cuda_graphs = graphs->is_on();
  if (const auto share = section.find("share_gpu")) engine.share_gpu = share->is_on();
  if (const auto caching = section.find("prefix_caching")) engine.prefix_caching = caching->is_on();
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
  engine.resident_kv_blocks = size("resident_kv_blocks");
  engine.max_prefill_tokens = size("max_prefill_tokens");
  return engine;
}

std::string read_url(const Setting& setting) {
  std::string url = setting.text();
  try {
    parse_url(fill_in(url, {{port_placeholder, "65535"}}));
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

std::vector<std::string> read_argv(const Setting& setting, std::string_view place_of_variables) {
  auto argv = read_words(setting);
  if (argv.empty() || argv.front().empty()) setting.fail("it names no program");
  if (const size_t equals = argv.front().find('='); equals < argv.front().find('/')) {
    setting.fail(fmt::format("it must start with a program; set {} {}",
                             yaml::excerpt(argv.front().substr(0, equals)), place_of_variables));
  }
  return argv;
}

CommandServer read_command(const Section& server, const Environment& env, ApiKind api) {
  CommandServer command{read_argv(server.require("command"), "under server.env")};
  if (const auto url = server.find("url")) command.url = read_url(*url);

  const bool learns_port =
      std::ranges::any_of(command.argv, mentions_port) ||
      std::ranges::any_of(env, mentions_port, &Environment::value_type::second);
  if (api != ApiKind::standard_input && mentions_port(command.url) && !learns_port) {
    server.fail({"command", "url", "env"},
                "cannot tell where the command listens; pass it \"{port}\" in an argument or in "
                "env, or give a url with a fixed port");
  }
  return command;
}

// One that is typed on the command line means what it would to the shell.
std::filesystem::path read_path(const Setting& setting) {
  const std::string path = setting.text();
  const bool is_typed = setting.node.origin.source->override_number > 0;
  return is_typed && !path.starts_with(folder_placeholder) ? std::filesystem::absolute(path)
                                                           : std::filesystem::path(path);
}

void read_whereabouts(const Section& server, RunningServer& running) {
  if (const auto pid = server.find("pid")) {
    if (!pid->node.is_scalar()) pid->fail_expecting("one pid, or the path of a pid file");
    if (pid->text().find_first_not_of("0123456789+-., ") == std::string::npos) {
      running.pid = pid->positive_int(max_pid);
    } else {
      running.pid = read_path(*pid);
    }
  }
  if (const auto traces = server.find("traces")) running.traces = read_path(*traces);
  if (const auto logs = server.find("logs")) {
    for (const Setting& log : logs->one_or_more()) {
      std::filesystem::path file = read_path(log);
      if (std::ranges::count(running.logs, file) == 0) running.logs.push_back(std::move(file));
      if (running.logs.size() > most_logs) logs->fail(fmt::format("give at most {}", most_logs));
    }
  }
  if (const auto restart = server.find("restart"))
    running.restart = read_argv(*restart, "by putting env before it");
}

void refuse_misplaced_whereabouts(const Section& server) {
  const bool is_started = server.find_even_if_null("engine") || server.find("command");
  if (!is_started && server.find("url")) return;
  for (const std::string_view key : {"pid", "traces", "logs", "restart"}) {
    if (!server.find(key)) continue;
    server.fail({key, "url", "command", "engine"},
                fmt::format("{} is for a server that already runs; {}", key,
                            is_started ? "remove it, or give url without engine or command"
                                       : "give its url too"));
  }
}

RunningServer read_running_server(const Section& server, const Server& so_far, ApiKind api) {
  RunningServer running{read_url(server.require("url"))};
  if (mentions_port(running.url)) {
    server.fail({"url", "command"},
                "{port} needs a command to pass it to; give the port of the running server");
  }
  const auto refuse = [&](std::string_view key, std::string_view what) {
    server.fail(
        {key, "url", "command", "engine"},
        fmt::format("{} cannot reach a server that already runs; remove it, or add a command",
                    what));
  };
  if (!so_far.env.empty()) refuse("env", "env");
  if (so_far.shm_bytes) refuse("shm_size", "shm_size");
  if (so_far.ready && std::holds_alternative<ReadyAtLog>(*so_far.ready))
    refuse("ready", "ready.log");
  if (api == ApiKind::standard_input) refuse("url", "api.kind stdin");
  read_whereabouts(server, running);
  return running;
}

ReadySign read_ready_sign(const Section& ready, ApiKind api) {
  const auto path = ready.find("path");
  const auto port = ready.find("port");
  const auto log = ready.find("log");
  const auto status = ready.find("status");
  if (std::ranges::count(std::array{path.has_value(), port.has_value(), log.has_value()}, true) !=
      1) {
    ready.fail({"path", "port", "log"}, "give exactly one of path, port or log");
  }
  if (status && !path) ready.fail({"status", "path"}, "status needs a path");
  if (log) return ReadyAtLog{log->text()};
  if (api == ApiKind::standard_input) {
    ready.fail({"path", "port"}, "api.kind stdin makes no connection; give log instead");
  }
  if (port) {
    if (port->node.text == port_placeholder) return ReadyAtPort{};
    return ReadyAtPort{static_cast<uint16_t>(port->positive_int(UINT16_MAX))};
  }
  ReadyAtPath sign{path->request_path()};
  if (status) sign.status = static_cast<int>(status->whole_number(200, 599));
  return sign;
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

Server read_server(const Setting& setting, ApiKind api) {
  const Section section(setting);
  Server server;
  if (const auto env = section.find("env")) server.env = read_environment(*env);
  if (const auto timeout = section.find("startup_timeout")) {
    server.startup_timeout = timeout->duration();
  }
  if (const auto ready = section.find("ready"))
    server.ready = read_ready_sign(Section(*ready), api);
  if (const auto size = section.find("shm_size")) server.shm_bytes = size->byte_size();

  refuse_misplaced_whereabouts(section);
  if (const auto engine = section.find_even_if_null("engine")) {
    for (std::string_view rival : {"command", "url"}) {
      if (!section.find(rival)) continue;
      section.fail({"engine", rival}, fmt::format("give engine or {}, not both", rival));
    }
    server.kind = read_engine(Section(*engine));
  } else if (section.find("command")) {
    server.kind = read_command(section, server.env, api);
  } else if (section.find("url")) {
    server.kind = read_running_server(section, server, api);
  } else {
    section.fail({"engine", "command", "url"}, "one of engine, command or url is required");
  }
  return server;
}

}  // namespace llmbench::harness
