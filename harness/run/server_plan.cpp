#include "harness/run/server_plan.h"

#include <fmt/core.h>

namespace llmbench::harness {
namespace {

std::string with_port(std::string text, int port) {
  constexpr std::string_view placeholder = "{port}";
  for (size_t at = 0; (at = text.find(placeholder, at)) != std::string::npos;) {
    text.replace(at, placeholder.size(), std::to_string(port));
  }
  return text;
}

std::vector<std::string> serve_arguments(const EngineServer& engine,
                                         const Installation& installation, int port) {
  std::vector<std::string> argv{installation.program, "serve"};
  const auto add = [&](const char* flag, const auto& value) {
    if (value) argv.push_back(fmt::format("--{}={}", flag, *value));
  };
  add("model", &engine.model);
  add("tp", &engine.tp);
  add("device", &engine.device);
  add("port", &port);
  add("fault", engine.fault);
  add("max-num-seqs", engine.max_num_seqs);
  add("max-num-batched-tokens", engine.max_num_batched_tokens);
  add("max-num-queued-reqs", engine.max_num_queued_reqs);
  add("max-model-len", engine.max_model_len);
  add("kv-blocks", engine.kv_blocks);
  return argv;
}

}  // namespace

ServerPlan plan_server(const Server& server, const Installation& installation, int port) {
  if (const auto* running = std::get_if<RunningServer>(&server.kind)) {
    return {.url = running->url, .description = running->url};
  }
  Command command{.environment = current_environment()};
  for (const auto& [name, value] : server.env) command.environment[name] = with_port(value, port);

  if (const auto* engine = std::get_if<EngineServer>(&server.kind)) {
    command.argv = serve_arguments(*engine, installation, port);
    return {command, fmt::format("http://127.0.0.1:{}", port),
            fmt::format("{}, tp={} on {}", engine->model, engine->tp, engine->device)};
  }
  const auto& custom = std::get<CommandServer>(server.kind);
  for (const std::string& argument : custom.argv) command.argv.push_back(with_port(argument, port));
  // Only the program: its arguments may hold secrets.
  return {command, with_port(custom.url, port), custom.argv.at(0)};
}

}  // namespace llmbench::harness
