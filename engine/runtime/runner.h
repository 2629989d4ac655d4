#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/model/decoder.h"
#include "engine/runtime/faults/faulty_communicator.h"
#include "engine/runtime/faults/step_hooks.h"
#include "engine/runtime/limits.h"
#include "engine/runtime/step_plan.h"

namespace llmbench::engine {

// Runs steps on one rank. Rank 0 leads: it decides each step and samples. The others follow.
class Runner {
 public:
  Runner(const Checkpoint& checkpoint, Device& device, std::unique_ptr<Communicator> group,
         const Limits& limits, const std::optional<Fault>& fault = std::nullopt);

  // Before the first step. Takes the memory of the resident KV blocks.
  void touch_kv_cache();

  // On rank 0. Broadcasts the step and enqueues its forward pass. `plan` must outlive that work.
  ShardedLogits lead(const StepPlan& plan);
  // On rank 0. One token for each job, or nothing if the step has to be run again.
  std::optional<std::vector<int32_t>> step(const StepPlan& plan, std::span<const SamplingJob> jobs);
  // On rank 0. Makes follow() return on the others.
  void dismiss_followers();

  // On any other rank. Waits for each step in a broadcast, however long the server is idle.
  void follow();

  // For a planted fault. While it is off, any rank may lead, and tells the others nothing.
  void share_steps(bool share) { group_.skip_broadcasts(!share); }

 private:
  void record_decode_steps();
  ShardedLogits begin_step(StepHeader header);

  Device& device_;
  Limits limits_;
  FaultyCommunicator group_;
  Decoder model_;
  Buffer header_;
  Buffer words_;
  std::unique_ptr<StepHooks> hooks_;
  // The forward passes of 1, 2, ... sequences that each decode a token. NCCL needs them to be
  // destroyed before their communicator.
  std::vector<Device::Graph> decode_graphs_;
  // A fault cannot spoil one call of a graph, so from its request on, no rank uses them.
  int64_t no_graphs_from_;
  int64_t newest_request_ = 0;
};

}  // namespace llmbench::engine
