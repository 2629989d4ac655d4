#include "engine/model/checkpoint/families.h"

#include <fmt/core.h>

#include "engine/model/checkpoint/positions.h"

namespace llmbench::engine {
namespace {

// Both are far above any real model, and keep the width of any matrix within an int.
constexpr int max_size = 1 << 24;
constexpr int max_count = 1 << 14;

constexpr TensorNames llama_names{.base = "model.",
                                  .embedding = "embed_tokens",
                                  .final_norm = "norm",
                                  .layers = "layers.",
                                  .attention_norm = "input_layernorm",
                                  .query = "self_attn.q_proj",
                                  .key = "self_attn.k_proj",
                                  .value = "self_attn.v_proj",
                                  .attention_out = "self_attn.o_proj",
                                  .mlp_norm = "post_attention_layernorm",
                                  .gate = "mlp.gate_proj",
                                  .up = "mlp.up_proj",
                                  .down = "mlp.down_proj"};

constexpr TensorNames bloom_names{.base = "transformer.",
                                  .embedding = "word_embeddings",
                                  .embedding_norm = "word_embeddings_layernorm",
                                  .final_norm = "ln_f",
                                  .layers = "h.",
                                  .attention_norm = "input_layernorm",
                                  .fused_qkv = "self_attention.query_key_value",
                                  .attention_out = "self_attention.dense",
                                  .mlp_norm = "post_attention_layernorm",
                                  .up = "mlp.dense_h_to_4h",
                                  .down = "mlp.dense_4h_to_h"};

// RMSNorm, RoPE, grouped queries and SwiGLU.
ModelConfig read_llama_like(const Settings& model, int default_positions) {
  const std::string activation = model.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") model.refuse("hidden_act " + activation);
  ModelConfig config{
      .vocab_size = model.integer("vocab_size", 1, max_size),
      .hidden_size = model.integer("hidden_size", 1, max_size),
      .intermediate_size = model.integer("intermediate_size", 1, max_size),
      .layers = model.integer("num_hidden_layers", 1, max_count),
      .heads = model.integer("num_attention_heads", 1, max_count),
      .max_positions = model.integer("max_position_embeddings", 1, max_size, default_positions),
      .norm_epsilon = static_cast<float>(model.number("rms_norm_eps", 1e-30, 1, 1e-6)),
      .gated_mlp = true,
      .tied_embeddings = model.flag("tie_word_embeddings"),
      .names = llama_names};
  config.kv_heads = model.integer("num_key_value_heads", 1, max_count, config.heads);
  if (config.heads % config.kv_heads != 0) {
    model.fail("num_key_value_heads must divide num_attention_heads");
  }
  if (!model.has("head_dim") && config.hidden_size % config.heads != 0) {
    model.fail("num_attention_heads must divide hidden_size when there is no head_dim");
  }
  config.head_dim = model.integer("head_dim", 1, max_count, config.hidden_size / config.heads);
  if (config.head_dim % 2 != 0) model.fail("head_dim must be even");
  config.rope_frequencies = read_rope_frequencies(model, config.head_dim, config.max_positions);
  return config;
}

// A window that holds every position changes nothing.
void refuse_sliding_window(const Settings& model, const ModelConfig& config, int default_window) {
  if (model.is_null("sliding_window")) return;
  const int window = model.integer("sliding_window", 1, max_size, default_window);
  if (window < config.max_positions) model.refuse(fmt::format("sliding_window {}", window));
}

ModelConfig read_llama(const Settings& model) {
  ModelConfig config = read_llama_like(model, 2048);
  config.qkv_bias = config.attention_out_bias = model.flag("attention_bias");
  config.mlp_bias = model.flag("mlp_bias");
  if (model.flag("use_sliding_window", true)) refuse_sliding_window(model, config, max_size);
  return config;
}

ModelConfig read_qwen2(const Settings& model) {
  ModelConfig config = read_llama_like(model, 32768);
  config.qkv_bias = true;

  // Most of these models give a window, and use it in no layer.
  bool some_layer_slides = !model.has("layer_types") && model.flag("use_sliding_window") &&
                           model.integer("max_window_layers", 0, max_count, 28) < config.layers;
  for (const std::string& type : model.texts("layer_types")) {
    if (type != "full_attention" && type != "sliding_attention") {
      model.refuse("layer_types " + type);
    }
    some_layer_slides |= type == "sliding_attention";
  }
  if (some_layer_slides) refuse_sliding_window(model, config, 4096);
  return config;
}

ModelConfig read_bloom(const Settings& model) {
  constexpr const char* residual_after_norm = "apply_residual_connection_post_layernorm";
  if (model.flag(residual_after_norm)) model.refuse(residual_after_norm);
  // With these, transformers leaves some biases out.
  if (model.flag("slow_but_exact") && model.integer("pretraining_tp", 1, max_count, 1) > 1) {
    model.refuse("slow_but_exact with pretraining_tp above 1");
  }
  const auto either = [&](const char* first, const char* second, int high,
                          std::optional<int> fallback = std::nullopt) {
    return model.integer(model.has(first) ? first : second, 1, high, fallback);
  };
  const int hidden_size = either("n_embed", "hidden_size", max_size);
  const int heads = either("num_attention_heads", "n_head", max_count);
  if (hidden_size % heads != 0) model.fail("n_head must divide hidden_size");
  return {.vocab_size = model.integer("vocab_size", 1, max_size),
          .hidden_size = hidden_size,
          .intermediate_size = 4 * hidden_size,
          .layers = either("num_hidden_layers", "n_layer", max_count),
          .heads = heads,
          .kv_heads = heads,
          .head_dim = hidden_size / heads,
          // ALiBi sets no limit. BLOOM was trained on 2,048 tokens.
          .max_positions = either("max_position_embeddings", "seq_length", max_size, 2048),
          .norm_epsilon = static_cast<float>(model.number("layer_norm_epsilon", 1e-30, 1, 1e-5)),
          .layer_norms = true,
          .qkv_bias = true,
          .attention_out_bias = true,
          .mlp_bias = true,
          .tied_embeddings = model.flag("tie_word_embeddings", true),
          .alibi_slopes = alibi_slopes(heads),
          .names = bloom_names};
}

}  // namespace

std::span<const Family> families() {
  static const Family all[] = {{"llama", {"LlamaForCausalLM"}, read_llama},
                               {"qwen2", {"Qwen2ForCausalLM"}, read_qwen2},
                               {"bloom", {"BloomForCausalLM", "BloomModel"}, read_bloom}};
  return all;
}

}  // namespace llmbench::engine
