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

  HeadLayout heads;
  Slice mlp;
  Slice vocabulary;  // the same size on every rank, so the last may run past the vocabulary
};

}  // namespace llmbench::engine
