#include "harness/run/server_plan.h"

#include <algorithm>

#include <fmt/core.h>

#include "harness/scenario/placeholders.h"
#include "harness/scenario/url.h"

namespace llmbench::harness {
namespace {

std::vector<std::string> serve_arguments(const EngineServer& engine,
                                         const Installation& installation) {
  std::vector<std::string> argv{installation.program, "serve", "--no-launcher"};
  const auto add = [&](const char* flag, const auto& value) {
    if (value) argv.push_back(fmt::format("--{}={}", flag, *value));
  };
  add("model", &engine.model);
  add("tp", &engine.tp);
  add("device", &engine.device);
  add("dtype", engine.dtype);
  add("threads", engine.threads);
  if (!engine.cuda_graphs) argv.emplace_back("--no-cuda-graphs");
  if (engine.share_gpu) argv.emplace_back("--share-gpu");
  add("fault", engine.fault);
  add("max-num-seqs", engine.max_num_seqs);
  add("max-num-batched-tokens", engine.max_num_batched_tokens);
  add("max-num-queued-reqs", engine.max_num_queued_reqs);
  add("max-model-len", engine.max_model_len);
  add("kv-blocks", engine.kv_blocks);
  add("resident-kv-blocks", engine.resident_kv_blocks);
  add("max-prefill-tokens", engine.max_prefill_tokens);
  if (!engine.prefix_caching) argv.emplace_back("--no-prefix-caching");
  return argv;
}

ServerPlan plan_running_server(RunningServer server, const std::filesystem::path& folder,
                               Command restart, const PlaceholderValues& values) {
  const auto locate = [&](std::filesystem::path& path) {
    path = folder / fill_in(path.string(), values);
  };
  if (auto* file = std::get_if<std::filesystem::path>(&server.pid)) locate(*file);
  if (server.traces) locate(*server.traces);
  std::ranges::for_each(server.logs, locate);
  for (const std::string& argument : server.restart)
    restart.argv.push_back(fill_in(argument, values));
  return {.url = server.url,
          .description = server.url,
          .running = server,
          .restart = restart.argv.empty() ? std::nullopt : std::optional(restart)};
}

}  // namespace

ServerPlan plan_server(const Scenario& scenario, const Installation& installation, int port) {
  const Server& server = scenario.server;
  Command command{.environment = current_environment()};
  command.environment["LLMBENCH_PROGRAM"] = installation.program;
  command.environment["LLMBENCH_SCENARIO_DIR"] = scenario.folder;
  const bool typed = scenario.api.kind == ApiKind::standard_input;
  // Or Python would keep its replies in a buffer, since its output is a pipe.
  if (typed) command.environment["PYTHONUNBUFFERED"] = "1";
  PlaceholderValues values{{program_placeholder, installation.program},
                           {folder_placeholder, scenario.folder}};
  if (const auto* running = std::get_if<RunningServer>(&server.kind)) {
    values[port_placeholder] = parse_url(running->url).port;
    return plan_running_server(*running, scenario.folder, command, values);
  }
  values[port_placeholder] = std::to_string(port);
  for (const auto& [name, value] : server.env) command.environment[name] = fill_in(value, values);

  if (const auto* engine = std::get_if<EngineServer>(&server.kind)) {
    command.argv = serve_arguments(*engine, installation);
    if (typed) {
      command.argv.emplace_back("--interactive");
      command.argv.push_back(fmt::format("--max-tokens={}", scenario.workload.output_tokens.max));
    } else {
      command.argv.push_back(fmt::format("--port={}", port));
    }
    return {command, fmt::format("http://127.0.0.1:{}", port),
            fmt::format("{}, tp={} on {}{}", engine->model, engine->tp, engine->device,
                        engine->device == "cuda" && engine->share_gpu ? ", sharing GPUs" : "")};
  }
  const auto& custom = std::get<CommandServer>(server.kind);
  for (const std::string& argument : custom.argv) command.argv.push_back(fill_in(argument, values));
  // Only the program: its arguments may hold secrets.
  return {command, fill_in(custom.url, values), command.argv.at(0)};
}

}  // namespace llmbench::harness
