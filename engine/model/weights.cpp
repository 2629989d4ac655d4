#include "engine/model/weights.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>

namespace llmbench::engine {
namespace {

// Some of a module's outputs. Any past its end are zero.
struct Outputs {
  Outputs(const Module& of, Slice slice) : module(of), rows(slice.size) {
    std::iota(rows.begin(), rows.end(), slice.first);
  }

  const Module& module;
  std::vector<int> rows;
};

class Loader {
 public:
  Loader(const Checkpoint& checkpoint, const Sharding& sharding, Device& device)
      : checkpoint_(checkpoint), sharding_(sharding), device_(device) {}

  LayerWeights layer(const LayerLayout& layout) const {
    std::vector<Outputs> mlp_in;
    mlp_in.reserve(layout.mlp_in.size());
    for (const Module& module : layout.mlp_in) mlp_in.emplace_back(module, sharding_.mlp);
    const bool is_gated = checkpoint_.config().gated_mlp;
    return {.attention_norm = norm(layout.attention_norm),
            .qkv = column_parallel(qkv_outputs(layout.qkv)),
            .attention_out = row_parallel(layout.attention_out, sharding_.queries()),
            .mlp_norm = norm(layout.mlp_norm),
            .mlp_in = column_parallel(mlp_in, is_gated ? Activation::swiglu : Activation::gelu),
            .mlp_out = row_parallel(layout.mlp_out, sharding_.mlp)};
  }

  Matrix table(const Module& module) const {
    return column_parallel({{module, sharding_.vocabulary}});
  }

  Norm norm(const Module& module) const {
    return {upload(values_of(module.weight)), bias_of(module), checkpoint_.config().norm_epsilon};
  }

  // Null for no values.
  Buffer upload(std::span<const float> values) const {
    if (values.empty()) return nullptr;
    Buffer buffer = device_.allocate(values.size_bytes());
    device_.upload(buffer.get(), values.data(), values.size_bytes());
    device_.synchronize();
    return buffer;
  }

 private:
  // This rank's queries, then its keys, then its values.
  std::vector<Outputs> qkv_outputs(const std::vector<Module>& modules) const {
    const Slice queries = sharding_.queries();
    const Slice keys = sharding_.keys();
    if (modules.size() == 3) return {{modules[0], queries}, {modules[1], keys}, {modules[2], keys}};

    const int dim = sharding_.heads.head_dim;
    std::vector<Outputs> parts(3, {modules[0], queries});
    for (int part = 0; part < 3; ++part) {
      for (int& row : parts[part].rows) row = (row / dim * 3 + part) * dim + row % dim;
    }
    return parts;
  }

  // Fuses the parts into one matrix.
  Matrix column_parallel(const std::vector<Outputs>& parts,
                         Activation activation = Activation::none) const {
    std::vector<StoredTensor> tensors;
    std::vector<std::pair<size_t, int>> sources;  // of each output: a tensor, and a row of it
    std::vector<float> bias;
    std::string names;
    for (const auto& [module, rows] : parts) {
      names += (names.empty() ? "" : " or ") + module.weight.name;
      for (const int row : rows) sources.emplace_back(tensors.size(), row);
      tensors.push_back(checkpoint_.tensor(module.weight));
      if (!module.bias) continue;
      const std::vector<float> whole = values_of(*module.bias);
      for (const int row : rows) bias.push_back(row < std::ssize(whole) ? whole[row] : 0);
    }
    // Neither of the 16-bit types holds the other's values.
    const WeightType type = tensors[0].type;
    const bool is_mixed =
        std::ranges::count(tensors, type, &StoredTensor::type) < std::ssize(tensors);
    const MatrixShape shape{static_cast<int>(sources.size()), checkpoint_.config().hidden_size,
                            is_mixed ? WeightType::f32 : type, activation};
    Matrix matrix = load_matrix(names, shape, [&](int output, std::span<float> weights) {
      const auto [tensor, row] = sources[output];
      read_or_zero(tensors[tensor], row, 0, weights);
    });
    matrix.bias = upload(bias);
    return matrix;
  }

  Matrix row_parallel(const Module& module, Slice inputs) const {
    const StoredTensor tensor = checkpoint_.tensor(module.weight);
    const MatrixShape shape{checkpoint_.config().hidden_size, inputs.size, tensor.type};
    const std::string& name = module.weight.name;
    Matrix matrix = load_matrix(name, shape, [&](int output, std::span<float> weights) {
      read_or_zero(tensor, output, inputs.first, weights);
    });
    if (sharding_.adds_biases) matrix.bias = bias_of(module);
    return matrix;
  }

  Matrix load_matrix(const std::string& name, const MatrixShape& shape,
                     const Device::RowReader& read_row) const {
    try {
      return device_.load_matrix(shape, read_row);
    } catch (const std::overflow_error& error) {
      throw std::runtime_error("tensor " + name + ": " + error.what());
    }
  }

  static void read_or_zero(const StoredTensor& tensor, int row, int col, std::span<float> out) {
    if (row < tensor.rows && col < tensor.cols) return tensor.read(row, col, out);
    std::ranges::fill(out, 0.0F);
  }

  Buffer bias_of(const Module& module) const {
    return module.bias ? upload(values_of(*module.bias)) : nullptr;
  }

  std::vector<float> values_of(const TensorSpec& vector) const {
    std::vector<float> values(vector.shape[0]);
    checkpoint_.tensor(vector).read(0, 0, values);
    return values;
  }

  const Checkpoint& checkpoint_;
  const Sharding& sharding_;
  Device& device_;
};

}  // namespace

Weights::Weights(const Checkpoint& checkpoint, const Sharding& sharding, Device& device) {
  device.require_support(sharding.heads);
  const ModelConfig& config = checkpoint.config();
  const ModelLayout layout(config);
  const Loader load(checkpoint, sharding, device);
  embedding = load.table(layout.embedding);
  if (layout.embedding_norm) embedding_norm = load.norm(*layout.embedding_norm);
  for (const LayerLayout& layer : layout.layers) layers.push_back(load.layer(layer));
  final_norm = load.norm(layout.final_norm);
  if (layout.unembedding) untied = load.table(*layout.unembedding);

  rope_frequencies = load.upload(config.rope_frequencies);
  if (const std::span slopes = config.alibi_slopes; !slopes.empty()) {
    alibi_slopes =
        load.upload(slopes.subspan(sharding.heads.first_query_head, sharding.heads.query_heads));
  }
}

size_t share_bytes(const ModelConfig& config, const Sharding& sharding, size_t weight_bytes) {
  const double attention = 2.0 * (sharding.queries().size + sharding.keys().size);
  const double mlp = (config.gated_mlp ? 3.0 : 2.0) * sharding.mlp.size;
  const double tables = (config.tied_embeddings ? 1.0 : 2.0) * sharding.vocabulary.size;
  const double weights = config.hidden_size * (config.layers * (attention + mlp) + tables);
  return static_cast<size_t>(std::min(weights, 0x1p47)) * weight_bytes;
}

}  // namespace llmbench::engine
