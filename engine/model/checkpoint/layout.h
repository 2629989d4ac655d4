// The tensors that a config calls for. Checking a checkpoint, loading one and making a random one
// all follow this one description.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/checkpoint/config.h"

namespace llmbench::engine {

struct TensorSpec {
  // It decides how large random values should be.
  enum class Role { embedding, unembedding, query_or_key, linear, norm, bias };

  std::string name;
  std::vector<int64_t> shape;  // [outputs, inputs], or [size]
  Role role;
};

// A linear layer, an embedding or a norm.
struct Module {
  TensorSpec weight;
  std::optional<TensorSpec> bias;
};

struct LayerLayout {
  Module attention_norm;
  std::vector<Module> qkv;  // the three, or one that has them fused
  Module attention_out;
  Module mlp_norm;
  std::vector<Module> mlp_in;  // the gate, if there is one, and the up projection
  Module mlp_out;
};

inline constexpr const char* unembedding_weight = "lm_head.weight";

struct ModelLayout {
  explicit ModelLayout(const ModelConfig& config);

  // In the order of the forward pass.
  std::vector<TensorSpec> tensors() const;

  Module embedding;
  std::optional<Module> embedding_norm;
  std::vector<LayerLayout> layers;
  Module final_norm;
  std::optional<Module> unembedding;  // none if it is tied to the embedding
};

// What the names of a layer's tensors start with, as in "model.layers.7.".
std::string layer_prefix(const ModelConfig& config, int layer);

}  // namespace llmbench::engine
