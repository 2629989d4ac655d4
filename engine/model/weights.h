#pragma once

#include <vector>

#include "engine/device/device.h"
#include "engine/model/checkpoint/checkpoint.h"
#include "engine/model/sharding.h"

namespace llmbench::engine {

// Column-parallel matrices hold a slice of the outputs, and need no communication. Row-parallel
// ones hold a slice of the inputs, so their results must be summed over the ranks.
struct LayerWeights {
  Norm attention_norm;
  Matrix qkv;            // column-parallel
  Matrix attention_out;  // row-parallel
  Norm mlp_norm;
  Matrix gate_up;  // column-parallel
  Matrix down;     // row-parallel
};

// One rank's share of a Llama model, on its device.
struct Weights {
  Weights(const Checkpoint& checkpoint, const Sharding& sharding, Device& device);

  const Matrix& unembedding() const { return untied.data ? untied : embedding; }

  Matrix embedding;
  std::vector<LayerWeights> layers;
  Norm final_norm;
  Matrix untied;
  Buffer rope_frequencies;
};

}  // namespace llmbench::engine
