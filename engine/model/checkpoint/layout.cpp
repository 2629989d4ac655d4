#include "engine/model/checkpoint/layout.h"

#include <fmt/core.h>

namespace llmbench::engine {
namespace {

using Role = TensorSpec::Role;

// Describes the modules whose names start with `prefix`.
struct Scope {
  Module make(std::string_view name, const std::vector<int64_t>& shape, bool has_bias,
              Role role = Role::linear) const {
    Module module{{fmt::format("{}{}.weight", prefix, name), shape, role}};
    if (has_bias) module.bias = {fmt::format("{}{}.bias", prefix, name), {shape[0]}, Role::bias};
    return module;
  }

  Module norm(std::string_view name) const {
    return make(name, {config.hidden_size}, config.layer_norms, Role::norm);
  }

  const ModelConfig& config;
  std::string prefix;
};

LayerLayout describe_layer(const ModelConfig& config, int index) {
  const TensorNames& names = config.names;
  const Scope scope{config, layer_prefix(config, index)};
  const int hidden = config.hidden_size;
  const int queries = config.heads * config.head_dim;
  const int keys = config.kv_heads * config.head_dim;
  const int width = config.intermediate_size;

  LayerLayout layer{.attention_norm = scope.norm(names.attention_norm),
                    .attention_out = scope.make(names.attention_out, {hidden, queries},
                                                config.attention_out_bias),
                    .mlp_norm = scope.norm(names.mlp_norm),
                    .mlp_out = scope.make(names.down, {hidden, width}, config.mlp_bias)};
  if (names.fused_qkv.empty()) {
    layer.qkv = {scope.make(names.query, {queries, hidden}, config.qkv_bias, Role::query_or_key),
                 scope.make(names.key, {keys, hidden}, config.qkv_bias, Role::query_or_key),
                 scope.make(names.value, {keys, hidden}, config.qkv_bias)};
  } else {
    layer.qkv = {scope.make(names.fused_qkv, {3 * queries, hidden}, config.qkv_bias)};
  }
  if (config.gated_mlp) layer.mlp_in = {scope.make(names.gate, {width, hidden}, config.mlp_bias)};
  layer.mlp_in.push_back(scope.make(names.up, {width, hidden}, config.mlp_bias));
  return layer;
}

}  // namespace

ModelLayout::ModelLayout(const ModelConfig& config) {
  const TensorNames& names = config.names;
  const Scope scope{config, std::string(names.base)};
  const std::vector<int64_t> table{config.vocab_size, config.hidden_size};
  embedding = scope.make(names.embedding, table, false,
                         config.tied_embeddings ? Role::unembedding : Role::embedding);
  if (!names.embedding_norm.empty()) embedding_norm = scope.norm(names.embedding_norm);
  for (int index = 0; index < config.layers; ++index) {
    layers.push_back(describe_layer(config, index));
  }
  final_norm = scope.norm(names.final_norm);
  if (!config.tied_embeddings) unembedding = Module{{unembedding_weight, table, Role::unembedding}};
}

std::vector<TensorSpec> ModelLayout::tensors() const {
  std::vector<TensorSpec> all;
  const auto add = [&](const Module& module) {
    all.push_back(module.weight);
    if (module.bias) all.push_back(*module.bias);
  };
  add(embedding);
  if (embedding_norm) add(*embedding_norm);
  for (const LayerLayout& layer : layers) {
    add(layer.attention_norm);
    for (const Module& module : layer.qkv) add(module);
    add(layer.attention_out);
    add(layer.mlp_norm);
    for (const Module& module : layer.mlp_in) add(module);
    add(layer.mlp_out);
  }
  add(final_norm);
  if (unembedding) add(*unembedding);
  return all;
}

std::string layer_prefix(const ModelConfig& config, int layer) {
  return fmt::format("{}{}{}.", config.names.base, config.names.layers, layer);
}

}  // namespace llmbench::engine
