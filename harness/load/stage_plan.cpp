#include "harness/load/stage_plan.h"

#include <algorithm>

#include <fmt/core.h>

#include "harness/load/arrivals.h"

namespace llmbench::harness {
namespace {

using reports::StagePlan;

bool has_several_turns(const Workload& workload, const ShuffledDataset* dataset) {
  if (workload.turns && workload.turns->max == 1) return false;
  if (dataset == nullptr) return workload.turns.has_value();
  return std::ranges::any_of(dataset->data.conversations,
                             [](const Conversation& chat) { return chat.turns.size() > 1; });
}

void describe(const ClosedLoop& load, StagePlan& plan) {
  plan.concurrency = std::max(load.concurrency, load.ramp_to.value_or(0));
  plan.steady = !load.ramp_to;
  if (load.ramp_to) plan.load = fmt::format("{}→{} users", load.concurrency, *load.ramp_to);
}

void describe(const OpenLoop& load, bool chats, StagePlan& plan) {
  plan.rate_per_s = (load.rate_per_s + load.ramp_to.value_or(load.rate_per_s)) / 2;
  plan.steady = !load.ramp_to;
  if (load.arrival == Arrival::gamma) plan.burstiness = load.burstiness;
  if (!load.ramp_to && !chats) return;
  plan.load =
      fmt::format("{:g}{}{}/s", load.rate_per_s,
                  load.ramp_to ? fmt::format("→{:g}", *load.ramp_to) : "", chats ? " chats" : "");
}

void describe(const Burst& load, StagePlan& plan) {
  plan.steady = false;
  if (load.every) {
    plan.rate_per_s = load.size / in_seconds(*load.every);
    plan.load = fmt::format("{} every {:g} s", load.size, in_seconds(*load.every));
  } else {
    plan.concurrency = load.size;
    plan.load = fmt::format("{} at once", load.size);
  }
}

void describe_replay(const Stage& stage, const Dataset& trace, StagePlan& plan) {
  plan.steady = false;
  const double speed = std::get<Replay>(stage.load).speed;
  plan.load = speed == 1 ? "replay" : fmt::format("replay ×{:g}", speed);
  const Duration span(at_stage_speed(stage, *trace.conversations.back().start_ns));
  if (span.count() > 0)
    plan.rate_per_s = static_cast<double>(trace.conversations.size() - 1) / in_seconds(span);
}

}  // namespace

StagePlan plan_stage(const Stage& stage, int source, const LoadInputs& inputs) {
  StagePlan plan{.name = stage.name, .source = source, .gates = stage.gates};
  if (stage.warmup) plan.role = reports::StageRole::warmup;
  if (stage.search) plan.role = reports::StageRole::trial;
  const ShuffledDataset* dataset = inputs.stage(source).dataset;
  if (const auto* closed = std::get_if<ClosedLoop>(&stage.load)) {
    describe(*closed, plan);
  } else if (const auto* open = std::get_if<OpenLoop>(&stage.load)) {
    describe(*open, has_several_turns(stage.workload, dataset), plan);
  } else if (const auto* burst = std::get_if<Burst>(&stage.load)) {
    describe(*burst, plan);
  } else {
    describe_replay(stage, dataset->data, plan);
  }
  return plan;
}

}  // namespace llmbench::harness
