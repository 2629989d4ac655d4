#include "tests/scenario/support.h"

#include <stdexcept>

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace llmbench::harness {
namespace {

double seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

std::string describe_tracing(const std::optional<Tracing>& tracing) {
  if (!tracing) return "off";
  return fmt::format("{} {} {}", tracing->keep_all, tracing->device_events, tracing->kernel_names);
}

std::string describe_kind(const EngineServer& engine) {
  return fmt::format("engine {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {}", engine.model,
                     engine.tp, engine.device, engine.dtype.value_or("-"), engine.cuda_graphs,
                     engine.share_gpu, engine.fault.value_or("-"), engine.max_num_seqs.value_or(0),
                     engine.max_num_batched_tokens.value_or(0),
                     engine.max_num_queued_reqs.value_or(0), engine.max_model_len.value_or(0),
                     engine.kv_blocks.value_or(0), engine.resident_kv_blocks.value_or(0),
                     engine.max_prefill_tokens.value_or(0), engine.threads.value_or(0),
                     engine.prefix_caching);
}

std::string describe_kind(const CommandServer& command) {
  std::string text = "command at " + command.url;
  for (const std::string& word : command.argv) text += fmt::format(" <{}>", word);
  return text;
}

std::string describe_kind(const RunningServer& running) {
  return "running at " + running.url;
}

std::string describe_kind(const ClosedLoop& load) {
  return fmt::format("{}{} users", load.concurrency,
                     load.ramp_to ? fmt::format(" to {}", *load.ramp_to) : "");
}

std::string describe_kind(const OpenLoop& load) {
  std::string arrival = load.arrival == Arrival::poisson ? "poisson" : "constant";
  if (load.arrival == Arrival::gamma) arrival = fmt::format("gamma {}", load.burstiness);
  return fmt::format("{}{}/s {}", load.rate_per_s,
                     load.ramp_to ? fmt::format(" to {}", *load.ramp_to) : "", arrival);
}

std::string describe_kind(const Burst& load) {
  return fmt::format("{} at once{}", load.size,
                     load.every ? fmt::format(" every {}s", seconds(*load.every)) : "");
}

std::string describe_kind(const Replay& load) {
  return fmt::format("replay at {}", load.speed);
}

}  // namespace

std::string describe(const std::vector<Stage>& stages) {
  std::string text;
  for (const Stage& stage : stages) {
    if (!text.empty()) text += "; ";
    text += std::visit([](const auto& load) { return describe_kind(load); }, stage.load);
    if (stage.search)
      text += fmt::format(" up to {} within {}", stage.search->max, stage.search->precision);
    if (stage.requests) text += fmt::format(" x{}", *stage.requests);
    if (stage.duration) text += fmt::format(" for {}s", seconds(*stage.duration));
  }
  return text;
}

std::string describe(const std::vector<reports::Gate>& gates) {
  std::string text;
  for (const auto& [metric, comparison, limit] : gates) {
    text += fmt::format("{}{} {} {}", text.empty() ? "" : "; ", metric, symbol(comparison), limit);
  }
  return text;
}

std::string describe(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  std::string server =
      std::visit([](const auto& kind) { return describe_kind(kind); }, scenario.server.kind);
  for (const auto& [name, value] : scenario.server.env) server += " $" + name;
  return fmt::format("{}\n{} within {}\napi {} {}\n{}-{} {}-{} {} {}\n{}\nstall {}\n{}\ntrace {}",
                     scenario.name, server, seconds(scenario.server.startup_timeout),
                     static_cast<int>(scenario.api.kind), scenario.api.model.value_or("-"),
                     workload.prompt_tokens.min, workload.prompt_tokens.max,
                     workload.output_tokens.min, workload.output_tokens.max, workload.params_json,
                     workload.seed, describe(scenario.stages), seconds(scenario.stall),
                     describe(scenario.gates), describe_tracing(scenario.tracing));
}

Scenario parse(std::string_view text, const std::vector<std::string>& overrides) {
  Scenario scenario = parse_scenario(text, "s.yaml", overrides);
  const Scenario reloaded = parse_scenario(scenario.resolved_yaml, "copy.yaml");
  EXPECT_EQ(describe(reloaded), describe(scenario)) << scenario.resolved_yaml;
  return scenario;
}

std::string refusal(std::string_view text, const std::vector<std::string>& overrides) {
  try {
    parse_scenario(text, "s.yaml", overrides);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "accepted";
}

void expect_refusals(std::initializer_list<Refusal> cases) {
  for (const auto& [text, start] : cases) {
    const std::string message = refusal(text);
    EXPECT_TRUE(message.starts_with(start))
        << text.substr(0, 200) << "\n  gave: " << message << "\n  want: " << start;
  }
}

}  // namespace llmbench::harness
