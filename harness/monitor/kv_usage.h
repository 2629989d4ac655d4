#pragma once

#include <optional>
#include <string_view>

namespace llmbench::harness {

// The KV blocks that cannot be evicted. Those that a prefix cache merely keeps count as free.
struct KvUsage {
  double used = 0;
  std::optional<double> total;  // if it is unknown, `used` is a share from 0 to 1
};

// From the Prometheus page of vLLM, SGLang, Triton or TensorRT-LLM; of several engines, the
// fullest.
std::optional<KvUsage> parse_kv_usage(std::string_view page);

}  // namespace llmbench::harness
