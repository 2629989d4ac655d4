#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/device/weight_type.h"
#include "engine/text/tokenizer.h"

namespace llmbench::engine {

class ModelFiles;

// What a family's checkpoints call the parts of a model. Empty for a part that it lacks.
struct TensorNames {
  std::string_view base;  // precedes the rest, unless the model was saved without its head
  std::string_view embedding;
  std::string_view embedding_norm;
  std::string_view final_norm;
  std::string_view layers;  // precedes a layer's number, and that the names below
  std::string_view attention_norm;
  std::string_view query;
  std::string_view key;
  std::string_view value;
  std::string_view fused_qkv;  // in place of those three: [heads, 3, head_dim] outputs
  std::string_view attention_out;
  std::string_view mlp_norm;
  std::string_view gate;
  std::string_view up;
  std::string_view down;
};

// A decoder of any family. Sizes are positive, and `kv_heads` divides `heads`.
struct ModelConfig {
  int vocab_size;
  int hidden_size;
  int intermediate_size;
  int layers;
  int heads;
  int kv_heads;
  int head_dim;
  int max_positions;
  float norm_epsilon;
  bool layer_norms;  // or else RMSNorms
  bool gated_mlp;    // SwiGLU, or else GELU
  bool qkv_bias;
  bool attention_out_bias;
  bool mlp_bias;
  bool tied_embeddings;
  std::vector<float> rope_frequencies;  // head_dim / 2 of them, or none
  std::vector<float> alibi_slopes;      // one for each head, or none
  std::vector<TokenId> eos_tokens;      // distinct, and possibly none
  // As config.json declares it. A Checkpoint puts the type of most of its stored weights here.
  WeightType weight_type;
  TensorNames names;
};

// Reads the file `name`, and generation_config.json. Throws std::runtime_error that names the file
// and the setting that is invalid or unsupported.
ModelConfig read_model_config(const ModelFiles& files, const std::string& name = "config.json");

// From chat_template.jinja, or else tokenizer_config.json.
std::optional<std::string> read_chat_template(const ModelFiles& files);

}  // namespace llmbench::engine
