#include "engine/model/checkpoint/builtin.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "engine/model/checkpoint/generated_tokenizer.h"
#include "engine/model/checkpoint/random_weights.h"

namespace llmbench::engine {
namespace {

struct Shape {
  std::string_view name;
  int heads;
  int kv_heads;
  int head_dim;
  int intermediate;
  int layers;
  int max_positions;
  std::optional<int> vocab_size;
  bool has_weights_file = false;

  int hidden() const { return heads * head_dim; }
};

constexpr Shape shapes[] = {
    // SmolLM2-135M's head counts, which split unevenly over 2 and 4 ranks.
    {.name = "builtin:tiny",
     .heads = 9,
     .kv_heads = 3,
     .head_dim = 16,
     .intermediate = 384,
     .layers = 4,
     .max_positions = 2048,
     .has_weights_file = true},
    // Llama-2-7B.
    {.name = "builtin:7b",
     .heads = 32,
     .kv_heads = 32,
     .head_dim = 128,
     .intermediate = 11008,
     .layers = 32,
     .max_positions = 4096,
     .vocab_size = 32000}};

const Shape& shape_of(std::string_view model) {
  const Shape* found = std::ranges::find(shapes, model, &Shape::name);
  if (found != std::end(shapes)) return *found;
  throw std::runtime_error(fmt::format(
      "model '{}' does not exist: the built-in models are builtin:tiny and builtin:7b", model));
}

std::string config_json(const Shape& shape, int vocab_size) {
  return fmt::format(R"({{"architectures": ["LlamaForCausalLM"], "model_type": "llama",
      "vocab_size": {}, "hidden_size": {}, "intermediate_size": {}, "num_hidden_layers": {},
      "num_attention_heads": {}, "num_key_value_heads": {}, "head_dim": {},
      "max_position_embeddings": {}, "eos_token_id": {},
      "rms_norm_eps": 1e-5, "rope_theta": 10000, "tie_word_embeddings": false}})",
                     vocab_size, shape.hidden(), shape.intermediate, shape.layers, shape.heads,
                     shape.kv_heads, shape.head_dim, shape.max_positions, generated_eos_token);
}

}  // namespace

bool is_builtin_model(std::string_view model) {
  if (!model.starts_with("builtin:")) return false;
  shape_of(model);
  return true;
}

BuiltinModel generate_builtin_model(std::string_view model) {
  const Shape& shape = shape_of(model);
  const std::string label(model);
  GeneratedTokenizer tokenizer = generate_tokenizer(shape.vocab_size);
  ModelFiles::Contents files{{"config.json", config_json(shape, tokenizer.size)}};
  if (shape.has_weights_file) {
    const ModelLayout layout(read_model_config({label, files}));
    files[single_weights_file] = random_safetensors(layout.tensors());
  }
  files["tokenizer.json"] = std::move(tokenizer.json);
  files["chat_template.jinja"] = generated_chat_template;
  return {{label, std::move(files)}, shape.has_weights_file};
}

}  // namespace llmbench::engine
