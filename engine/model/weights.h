#pragma once

#include <optional>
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
  Matrix mlp_in;   // column-parallel, with its activation
  Matrix mlp_out;  // row-parallel
};

// One rank's share of a model, on its device.
struct Weights {
  Weights(const Checkpoint& checkpoint, const Sharding& sharding, Device& device);

  const Matrix& unembedding() const { return untied ? *untied : embedding; }

  Matrix embedding;
  std::optional<Norm> embedding_norm;
  std::vector<LayerWeights> layers;
  Norm final_norm;
  std::optional<Matrix> untied;
  Buffer rope_frequencies;  // or null
  Buffer alibi_slopes;      // of this rank's heads, or null
};

// What the matrices of such a share take. Norms and biases add next to nothing. It stops at a size
// that no machine has, so that the shares of all ranks can be added up.
size_t share_bytes(const ModelConfig& config, const Sharding& sharding, size_t weight_bytes);

}  // namespace llmbench::engine
