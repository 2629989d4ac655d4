#include "harness/load/setup.h"

#include <array>
#include <filesystem>

#include <fmt/format.h>

#include "harness/scenario/secret_text.h"
#include "harness/scenario/secrets.h"

namespace llmbench::harness {
namespace {

using Setup = std::map<std::string, std::string>;

std::string describe(Duration duration) {
  return fmt::format("{}s", in_seconds(duration));
}

template <typename Number>
std::string describe(Number number) {
  return fmt::to_string(number);
}

template <typename T>
std::string describe(Range<T> range) {
  return describe(range.min) + (range.min == range.max ? "" : " to " + describe(range.max));
}

std::string describe(const DrawnParameter::Choices& choices) {
  return comparable_json(fmt::format("[{}]", fmt::join(choices, ",")));
}

void add_mix(const std::vector<RequestKind>& mix, Setup& setup) {
  double total = 0;
  for (const RequestKind& kind : mix) total += kind.weight;
  for (size_t index = 0; index < mix.size(); ++index) {
    const auto& [weight, params_json, prompt_tokens, output_tokens] = mix[index];
    const std::string prefix = fmt::format("mix.{}.", index);
    setup[prefix + "weight"] = fmt::format("{:.4g}%", 100 * weight / total);
    if (params_json != "{}") setup[prefix + "params"] = comparable_json(params_json);
    if (prompt_tokens) setup[prefix + "prompt_tokens"] = describe(*prompt_tokens);
    if (output_tokens) setup[prefix + "output_tokens"] = describe(*output_tokens);
  }
}

Setup describe_workload(const Workload& workload, const LoadInputs& inputs) {
  Setup setup;
  if (!workload.dataset) {
    setup["prompt_tokens"] = describe(workload.prompt_tokens);
  } else if (inputs.datasets().contains(*workload.dataset)) {  // unless every stage has its own
    setup["dataset"] = inputs.datasets().at(*workload.dataset).data.digest;
  }
  if (!workload.dataset || workload.output_tokens_given)
    setup["output_tokens"] = describe(workload.output_tokens);
  if (workload.params_json != "{}") setup["params"] = comparable_json(workload.params_json);
  if (const auto [tokens, groups] = workload.shared_prefix; tokens > 0) {
    setup["shared_prefix.tokens"] = describe(tokens);
    setup["shared_prefix.groups"] = describe(groups);
  }
  if (workload.turns && (workload.dataset || workload.turns->max > 1))
    setup["turns"] = describe(*workload.turns);
  if (workload.think_time.max.count() > 0) setup["think_time"] = describe(workload.think_time);
  if (const auto& [share, after_tokens] = workload.cancel; share > 0) {
    setup["cancel.share"] = fmt::format("{:g}%", 100 * share);
    if (after_tokens) setup["cancel.after_tokens"] = describe(*after_tokens);
  }
  add_mix(workload.mix, setup);
  for (const auto& [name, values] : workload.draws) {
    if (names_a_secret(name) || names_a_prompt(name)) continue;
    setup["draw." + name] = std::visit([](const auto& each) { return describe(each); }, values);
  }
  return setup;
}

template <typename T>
std::string describe_level(T level, std::optional<T> ramp_to, const Stage& stage) {
  if (ramp_to) return fmt::format("from {} to {}", level, *ramp_to);
  if (!stage.search) return describe(level);
  return fmt::format("search from {} to {} within {:g}%", level, stage.search->max,
                     100 * stage.search->precision);
}

Setup describe_pacing(const Stage& stage) {
  constexpr std::array arrival_names{"poisson", "constant", "gamma"};
  Setup setup;
  if (const auto* closed = std::get_if<ClosedLoop>(&stage.load)) {
    setup["concurrency"] = describe_level(closed->concurrency, closed->ramp_to, stage);
  } else if (const auto* open = std::get_if<OpenLoop>(&stage.load)) {
    setup["rate"] = describe_level(open->rate_per_s, open->ramp_to, stage);
    setup["arrival"] = arrival_names.at(static_cast<size_t>(open->arrival));
    if (open->arrival == Arrival::gamma) setup["burstiness"] = describe(open->burstiness);
  } else if (const auto* burst = std::get_if<Burst>(&stage.load)) {
    setup["burst"] = describe(burst->size);
    if (burst->every) setup["every"] = describe(*burst->every);
  } else {
    setup["speed"] = describe(std::get<Replay>(stage.load).speed);
  }
  if (stage.requests) setup["requests"] = describe(*stage.requests);
  if (stage.duration) setup["duration"] = describe(*stage.duration);
  if (stage.warmup) setup["warmup"] = "true";
  if (stage.params_json != "{}") setup["params"] = comparable_json(stage.params_json);
  return setup;
}

Setup changes(const Setup& before, Setup after) {
  for (const auto& [name, value] : before) {
    const auto found = after.try_emplace(name, "none").first;
    if (found->second == value) after.erase(found);
  }
  return after;
}

// One on disk goes by its own name or its folder's, since the rest of the path is the machine's.
std::string name_tokenizer(const std::string& tokenizer) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(tokenizer, error);
  if (error) return tokenizer;
  return (path.filename() == "tokenizer.json" ? path.parent_path() : path).filename();
}

}  // namespace

Setup describe_load_setup(const LoadInputs& inputs) {
  const Scenario& scenario = inputs.scenario();
  Setup setup;
  const auto add = [&](const std::string& prefix, const Setup& part) {
    for (const auto& [name, value] : part) setup[prefix + name] = value;
  };
  const Setup workload = describe_workload(scenario.workload, inputs);
  add("workload.", workload);
  if (const auto& tokenizer = scenario.workload.tokenizer)
    setup["workload.tokenizer"] = name_tokenizer(*tokenizer);
  for (size_t index = 0; index < scenario.stages.size(); ++index) {
    const Stage& stage = scenario.stages[index];
    const std::string prefix = fmt::format("stages.{}.", index);
    add(prefix, describe_pacing(stage));
    add(prefix, changes(workload, describe_workload(stage.workload, inputs)));
  }
  return setup;
}

}  // namespace llmbench::harness
