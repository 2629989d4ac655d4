#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/text/tokenizer.h"

namespace llmbench::engine {

class ModelFiles;

// A Llama model. Sizes are positive, `kv_heads` divides `heads`, and `head_dim` is even.
struct ModelConfig {
  int vocab_size;
  int hidden_size;
  int intermediate_size;
  int layers;
  int heads;
  int kv_heads;
  int head_dim;
  int max_positions;
  float rms_norm_eps;
  double rope_theta;
  bool tied_embeddings;
  std::vector<TokenId> eos_tokens;  // distinct, and possibly none
};

// Reads config.json and generation_config.json. Throws std::runtime_error that names the file and
// the setting that is invalid or unsupported.
ModelConfig read_model_config(const ModelFiles& files);

// From chat_template.jinja, or else tokenizer_config.json.
std::optional<std::string> read_chat_template(const ModelFiles& files);

}  // namespace llmbench::engine
