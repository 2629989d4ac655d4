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
    : mlp(share_of(config.intermediate_size, ranks, rank)), adds_biases(rank == 0) {
  if (ranks > config.heads) {
    throw std::runtime_error(fmt::format(
        "{} ranks are too many for a model with {} attention heads", ranks, config.heads));
  }
  if (mlp.size == 0) mlp = {config.intermediate_size, 1};

  const Slice own = share_of(config.heads, ranks, rank);
  const int group = config.heads / config.kv_heads;
  const int first_kv_head = own.first / group;
  const int last_kv_head = (own.first + own.size - 1) / group;
  heads = {.head_dim = config.head_dim,
           .first_query_head = own.first,
           .query_heads = own.size,
           .first_kv_head = first_kv_head,
           .kv_heads = last_kv_head - first_kv_head + 1,
           .queries_per_kv_head = group};

  const int shard = (config.vocab_size + ranks - 1) / ranks;
  vocabulary = {rank * shard, shard};
}

}  // namespace llmbench::engine
