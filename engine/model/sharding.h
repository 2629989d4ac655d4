#pragma once

#include "engine/device/device.h"
#include "engine/model/checkpoint/config.h"

namespace llmbench::engine {

struct Slice {
  int first;
  int size;
};

// Which part of the model a rank holds. Nothing has to divide evenly: query heads are dealt out as
// evenly as they go, and each rank keeps the KV heads that its own use, so some are on two ranks.
struct Sharding {
  // Throws if there are more ranks than heads.
  Sharding(const ModelConfig& config, int ranks, int rank);

  // In elements, of the whole model's. The values' slice is the keys'.
  Slice queries() const {
    return {heads.first_query_head * heads.head_dim, heads.query_heads * heads.head_dim};
  }
  Slice keys() const {
    return {heads.first_kv_head * heads.head_dim, heads.kv_heads * heads.head_dim};
  }

  HeadLayout heads;
  Slice mlp;         // never empty: a rank for which none is left gets a unit past the end
  Slice vocabulary;  // the same size on every rank, so the last may run past the vocabulary
  bool adds_biases;  // those of row-parallel matrices, which the sum over ranks must hold once
};

}  // namespace llmbench::engine
