#pragma once

#include <vector>

#include "engine/runtime/faults/step_hooks.h"

namespace llmbench::engine {

// Every rank samples for itself, and leaves out of its batch the requests that it has seen end.
// That is harmless while they all draw the same tokens, but one has other random numbers.
class LocalSampling final : public StepHooks {
 public:
  LocalSampling(const Fault& fault, RankContext rank);

  void planned(const StepPlan& plan, std::span<const SamplingJob> jobs) override;
  void before_forward(StepHeader& header, int32_t* words) override;
  void after_forward(ShardedLogits logits) override;

 private:
  // What rank 0 tells the others about each row of logits.
  struct Row {
    int64_t request;
    SamplingJob job;
    bool ignore_eos;
  };

  void note_ended_requests();
  void leave_out_ended_requests(StepHeader& header, int32_t* words);

  RankContext rank_;
  int64_t first_request_;
  bool differs_from_rank_0_;
  Buffer shared_rows_;

  // Of the current step. The device may use them until it is next synchronised.
  std::vector<Row> rows_;
  std::vector<SamplingJob> jobs_;
  std::vector<int32_t> tokens_;

  std::vector<int64_t> ended_;
};

}  // namespace llmbench::engine
