#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/device/sampling.h"

namespace llmbench::engine::cpu {

// Holds only scratch space, so a choice depends on nothing but its arguments.
class Sampler {
 public:
  // Overwrites `logits`.
  int32_t sample(std::span<float> logits, const SamplingJob& job);

  // `shard` holds the logits of the tokens from `first_token` on.
  void apply_penalties(std::span<float> shard, int first_token, const Penalty& penalty,
                       const int32_t* history);

 private:
  // Both take unnormalised probabilities, and zero those that they drop.
  void keep_top_k(std::span<float> weights, int k);
  void keep_top_p(std::span<float> weights, float p);

  std::vector<int32_t> tokens_;
  std::vector<float> weights_;
};

}  // namespace llmbench::engine::cpu
