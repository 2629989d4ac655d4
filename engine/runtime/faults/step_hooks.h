#pragma once

#include <memory>
#include <optional>
#include <span>

#include "engine/model/checkpoint/config.h"
#include "engine/model/communicator.h"
#include "engine/runtime/faults/fault.h"
#include "engine/runtime/step_plan.h"

namespace llmbench::engine {

// Where a fault can act on each step of a rank. This class itself does nothing.
class StepHooks {
 public:
  virtual ~StepHooks() = default;

  // On rank 0, before the step is broadcast.
  virtual void planned(const StepPlan& /*plan*/, std::span<const SamplingJob> /*jobs*/) {}
  // The step as this rank has received it, with `words` in device memory.
  virtual void before_forward(StepHeader& /*header*/, int32_t* /*words*/) {}
  virtual void after_forward(ShardedLogits /*logits*/) {}
};

// What the hooks of one rank work with.
struct RankContext {
  Device& device;
  Communicator& group;
  const ModelConfig& config;
  const Limits& limits;
};

std::unique_ptr<StepHooks> make_step_hooks(const std::optional<Fault>& fault, RankContext rank);

}  // namespace llmbench::engine
