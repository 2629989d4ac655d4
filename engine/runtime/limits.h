#pragma once

#include <optional>

#include "engine/model/checkpoint/config.h"

namespace llmbench::engine {

// As the user gives them.
struct LimitOptions {
  int max_num_seqs = 64;
  int max_num_batched_tokens = 512;
  int max_num_queued_reqs = 4096;
  std::optional<int> max_model_len;  // by default the model's, or what the cache can hold
  std::optional<int> kv_blocks;      // by default up to 2 GiB of them
};

// Any one sequence fits in the cache, so pre-emption always makes progress.
struct Limits {
  int sequences;    // running at once
  int step_tokens;  // computed in one step
  int queued;       // waiting for a place
  int length;       // of a prompt and its output together
  int kv_blocks;
};

// Throws if the options contradict the model or each other.
Limits resolve_limits(const LimitOptions& options, const ModelConfig& config);

}  // namespace llmbench::engine
