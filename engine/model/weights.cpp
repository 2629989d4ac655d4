#include "engine/model/weights.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace llmbench::engine {
namespace {

class Loader {
 public:
  Loader(const Checkpoint& checkpoint, Device& device) : checkpoint_(checkpoint), device_(device) {}

  struct Part {
    std::string name;
    int total_outputs;
    Slice outputs;
  };

  // Fuses the parts into one matrix. Outputs past the end of a tensor are zero.
  Matrix column_parallel(const std::vector<Part>& parts,
                         Activation activation = Activation::none) const {
    const int inputs = checkpoint_.config().hidden_size;
    std::vector<std::pair<StoredTensor, int>> rows;
    for (const Part& part : parts) {
      const StoredTensor tensor = checkpoint_.matrix(part.name, part.total_outputs, inputs);
      for (int i = 0; i < part.outputs.size; ++i) rows.emplace_back(tensor, part.outputs.first + i);
    }
    const auto read_row = [&](int output, std::span<float> weights) {
      const auto& [tensor, row] = rows[output];
      if (row < tensor.rows) {
        tensor.read_f32(row, 0, weights);
      } else {
        std::ranges::fill(weights, 0);
      }
    };
    return device_.load_matrix(
        {static_cast<int>(rows.size()), inputs, rows[0].first.type, activation}, read_row);
  }

  Matrix row_parallel(const std::string& name, int total_inputs, Slice inputs) const {
    const int outputs = checkpoint_.config().hidden_size;
    const StoredTensor tensor = checkpoint_.matrix(name, outputs, total_inputs);
    return device_.load_matrix({outputs, inputs.size, tensor.type},
                               [&](int output, std::span<float> weights) {
                                 tensor.read_f32(output, inputs.first, weights);
                               });
  }

  Norm norm(const std::string& name) const {
    std::vector<float> weights(checkpoint_.config().hidden_size);
    checkpoint_.vector(name, std::ssize(weights)).read_f32(0, 0, weights);
    return {upload(weights), nullptr, checkpoint_.config().rms_norm_eps};
  }

  Buffer upload(std::span<const float> values) const {
    Buffer buffer = device_.allocate(values.size_bytes());
    device_.upload(buffer.get(), values.data(), values.size_bytes());
    device_.synchronize();
    return buffer;
  }

 private:
  const Checkpoint& checkpoint_;
  Device& device_;
};

LayerWeights load_layer(const Loader& load, const ModelConfig& config, const Sharding& sharding,
                        int layer) {
  const auto name = [&](const char* part) {
    return "model.layers." + std::to_string(layer) + "." + part + ".weight";
  };
  const HeadLayout& heads = sharding.heads;
  const int dim = config.head_dim;
  const Slice queries{heads.first_query_head * dim, heads.query_heads * dim};
  const Slice keys{heads.first_kv_head * dim, heads.kv_heads * dim};
  return {
      .attention_norm = load.norm(name("input_layernorm")),
      .qkv = load.column_parallel({{name("self_attn.q_proj"), config.heads * dim, queries},
                                   {name("self_attn.k_proj"), config.kv_heads * dim, keys},
                                   {name("self_attn.v_proj"), config.kv_heads * dim, keys}}),
      .attention_out = load.row_parallel(name("self_attn.o_proj"), config.heads * dim, queries),
      .mlp_norm = load.norm(name("post_attention_layernorm")),
      .gate_up =
          load.column_parallel({{name("mlp.gate_proj"), config.intermediate_size, sharding.mlp},
                                {name("mlp.up_proj"), config.intermediate_size, sharding.mlp}},
                               Activation::swiglu),
      .down = load.row_parallel(name("mlp.down_proj"), config.intermediate_size, sharding.mlp),
  };
}

}  // namespace

Weights::Weights(const Checkpoint& checkpoint, const Sharding& sharding, Device& device) {
  device.require_support(sharding.heads);
  const ModelConfig& config = checkpoint.config();
  const Loader load(checkpoint, device);
  embedding =
      load.column_parallel({{"model.embed_tokens.weight", config.vocab_size, sharding.vocabulary}});
  for (int layer = 0; layer < config.layers; ++layer) {
    layers.push_back(load_layer(load, config, sharding, layer));
  }
  final_norm = load.norm("model.norm.weight");
  if (!config.tied_embeddings) {
    untied = load.column_parallel({{"lm_head.weight", config.vocab_size, sharding.vocabulary}});
  }

  std::vector<float> frequencies(config.head_dim / 2);
  for (int i = 0; i < std::ssize(frequencies); ++i) {
    frequencies[i] = static_cast<float>(std::pow(config.rope_theta, -2.0 * i / config.head_dim));
  }
  rope_frequencies = load.upload(frequencies);
}

}  // namespace llmbench::engine
