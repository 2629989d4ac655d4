#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/device/sampling.h"

namespace llmbench::engine::cpu {

// Holds only scratch space, so a choice depends on nothing but its arguments. The vocabulary is
// never sorted.
class Sampler {
 public:
  // Overwrites `logits`.
  int32_t sample(std::span<float> logits, const SamplingJob& job);

  // `shard` holds the logits of the tokens from `first_token` on.
  void apply_penalties(std::span<float> shard, int first_token, const Penalty& penalty,
                       const int32_t* history);

 private:
  struct Candidate {
    float weight;
    int32_t token;
  };

  // Each leaves in `candidates_` the tokens that are still in the draw, in order.
  void find_top_k(std::span<const float> logits, int k);
  void find_all_but_negligible(std::span<const float> weights, double allowance);
  void keep_heaviest(double mass);

  std::vector<Candidate> candidates_;
  std::vector<Candidate> ranked_;
  std::vector<float> maxima_;
  std::vector<float> values_;
  std::vector<int32_t> tokens_;
};

}  // namespace llmbench::engine::cpu
