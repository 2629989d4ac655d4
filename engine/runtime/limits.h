#pragma once

#include <optional>
#include <string_view>

#include "engine/model/checkpoint/config.h"

namespace llmbench::engine {

// As the user gives them.
struct LimitOptions {
  int max_num_seqs = 64;
  int max_num_batched_tokens = 512;
  int max_num_queued_reqs = 4096;
  std::optional<int> max_model_len;  // by default the model's, or what the cache can hold
  std::optional<int> kv_blocks;      // by default up to 2 GiB of them
  std::optional<int> resident_kv_blocks;
  std::optional<int> max_prefill_tokens;  // by default the device's
  bool prefix_caching = true;
};

// Any one sequence fits in the cache, so pre-emption always makes progress.
struct Limits {
  int sequences;    // running at once
  int step_tokens;  // computed in one step
  int queued;       // waiting for a place
  int length;       // of a prompt and its output together
  int kv_blocks;
  // Those that are touched at start-up, on a device whose memory is mapped only as it is touched.
  std::optional<int> resident_kv_blocks;
  int prefill_tokens = step_tokens;  // of prompts, in a step in which a sequence decodes
  bool prefix_caching = false;
};

// Throws if the options contradict the model or each other. `device` is cpu or cuda.
Limits resolve_limits(const LimitOptions& options, const ModelConfig& config,
                      std::string_view device = "cpu");

}  // namespace llmbench::engine
