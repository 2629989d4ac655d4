#include "engine/runtime/limits.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "engine/runtime/block_pool.h"

namespace llmbench::engine {
namespace {

constexpr int64_t default_cache_bytes = int64_t{2} << 30;
constexpr int64_t default_resident_bytes = int64_t{512} << 20;
constexpr int64_t default_resident_blocks = 1024;
// About the fewest rows at which a matrix product is bound by arithmetic, and not by memory.
constexpr int cpu_prefill_tokens = 64;
constexpr int gpu_prefill_tokens = 512;

}  // namespace

Limits resolve_limits(const LimitOptions& options, const ModelConfig& config,
                      std::string_view device) {
  const int wanted_length = options.max_model_len.value_or(config.max_positions);
  if (wanted_length > config.max_positions) {
    throw std::runtime_error(fmt::format("max_model_len is {}, but the model has {} positions",
                                         wanted_length, config.max_positions));
  }
  const int64_t block_bytes = int64_t{2 * sizeof(float) * kv_block_tokens} * config.layers *
                              config.kv_heads * config.head_dim;
  // Few sequences at a time can still leave many prefixes behind.
  const int64_t most_useful =
      std::max(int64_t{options.max_num_seqs} * blocks_for(wanted_length), default_resident_blocks);
  const int kv_blocks = options.kv_blocks.value_or(
      std::clamp<int64_t>(default_cache_bytes / block_bytes, 1, most_useful));

  const int64_t cache_tokens = int64_t{kv_blocks} * kv_block_tokens;
  if (options.max_model_len && wanted_length > cache_tokens) {
    throw std::runtime_error(fmt::format(
        "a sequence of {} tokens needs {} KV blocks, but there are {}; raise kv_blocks or lower "
        "max_model_len",
        wanted_length, blocks_for(wanted_length), kv_blocks));
  }
  const int resident = options.resident_kv_blocks.value_or(
      std::min(default_resident_bytes / block_bytes, default_resident_blocks));
  const bool on_cpu = device == "cpu";
  return {
      .sequences = std::min(options.max_num_seqs, options.max_num_batched_tokens),
      .step_tokens = options.max_num_batched_tokens,
      .queued = options.max_num_queued_reqs,
      .length = static_cast<int>(std::min<int64_t>(wanted_length, cache_tokens)),
      .kv_blocks = kv_blocks,
      .resident_kv_blocks = on_cpu ? std::optional(std::min(resident, kv_blocks)) : std::nullopt,
      .prefill_tokens =
          options.max_prefill_tokens.value_or(on_cpu ? cpu_prefill_tokens : gpu_prefill_tokens),
      .prefix_caching = options.prefix_caching};
}

}  // namespace llmbench::engine
