#include "harness/monitor/kv_usage.h"

#include <cmath>

#include "harness/probe/proc_files.h"

namespace llmbench::harness {
namespace {

constexpr size_t nowhere = std::string_view::npos;

// The largest value of a metric, among the lines that contain `label`.
std::optional<double> largest(std::string_view page, std::string_view metric,
                              std::string_view label = {}) {
  std::optional<double> found;
  for (std::string_view line : split_at(page, "\n")) {
    if (!line.starts_with(metric) || line.find(label) == nowhere) continue;
    line.remove_prefix(metric.size());
    if (line.starts_with('{')) line.remove_prefix(line.rfind('}') + 1);
    double value = -1;
    if (line.starts_with(' ')) std::from_chars(line.begin() + 1, line.end(), value);
    if (std::isfinite(value) && value >= found.value_or(0)) found = value;
  }
  return found;
}

// vLLM gives it as a label of vllm:cache_config_info.
std::optional<double> vllm_block_count(std::string_view page) {
  constexpr std::string_view label = "num_gpu_blocks=\"";
  const size_t at = page.find(label);
  const auto count = at == nowhere ? std::nullopt : leading_number(page.substr(at + label.size()));
  return count > 0 ? std::optional(static_cast<double>(*count)) : std::nullopt;
}

}  // namespace

std::optional<KvUsage> parse_kv_usage(std::string_view page) {
  constexpr std::string_view triton = "nv_trt_llm_kv_cache_block_metrics";
  const auto used = largest(page, triton, R"(kv_cache_block_type="used")");
  const auto most = largest(page, triton, R"(kv_cache_block_type="max")");
  if (used && most > 0) return KvUsage{*used, most};

  for (const char* gauge : {"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc",
                            "sglang:token_usage", "trtllm_kv_cache_utilization"}) {
    const std::optional<double> share = largest(page, gauge);
    if (!share || *share > 1) continue;
    const std::optional<double> total = vllm_block_count(page);
    return KvUsage{total ? std::round(*share * *total) : *share, total};
  }
  return std::nullopt;
}

}  // namespace llmbench::harness
