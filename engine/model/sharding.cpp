#include "engine/model/sharding.h"

#include <stdexcept>

#include <fmt/core.h>

namespace llmbench::engine {
namespace {

Slice share_of(int64_t total, int ranks, int rank) {
  const auto first = static_cast<int>(total * rank / ranks);
  return {first, static_cast<int>(total * (rank + 1) / ranks) - first};
}

}  // namespace

Sharding::Sharding(const ModelConfig& config, int ranks, int rank)
    : mlp(share_of(config.intermediate_size, ranks, rank)) {
  if (ranks > config.heads) {
    throw std::runtime_error(fmt::format(
        "{} ranks are too many for a model with {} attention heads", ranks, config.heads));
  }
  const Slice queries = share_of(config.heads, ranks, rank);
  const int group = config.heads / config.kv_heads;
  const int first_kv_head = queries.first / group;
  const int last_kv_head = (queries.first + queries.size - 1) / group;
  heads = {.head_dim = config.head_dim,
           .first_query_head = queries.first,
           .query_heads = queries.size,
           .first_kv_head = first_kv_head,
           .kv_heads = last_kv_head - first_kv_head + 1,
           .queries_per_kv_head = group};

  const int shard = (config.vocab_size + ranks - 1) / ranks;
  vocabulary = {rank * shard, shard};
}

}  // namespace llmbench::engine
