#include "engine/model/checkpoint/stored_model.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include <fmt/format.h>

#include "engine/model/checkpoint/layout.h"

namespace llmbench::engine {
namespace {

// A model that was saved without its head has no base in its names.
void restore_base(Safetensors& stored, const TensorNames& names) {
  const std::string base(names.base);
  const auto has_base = [&](const auto& entry) { return entry.first.starts_with(base); };
  if (std::ranges::any_of(stored, has_base)) return;
  Safetensors renamed;
  for (auto& [name, tensor] : stored) {
    renamed[name.starts_with("lm_head.") ? name : base + name] = std::move(tensor);
  }
  stored = std::move(renamed);
}

StoredTensor open_as(const Safetensor& tensor, const TensorSpec& spec) {
  if (tensor.shape != spec.shape) {
    throw std::runtime_error(
        fmt::format("{}: tensor {} has shape [{}], expected [{}]", tensor.file.path, tensor.name,
                    fmt::join(tensor.shape, ", "), fmt::join(spec.shape, ", ")));
  }
  return open_tensor(tensor);
}

bool have_equal_values(const StoredTensor& one, const StoredTensor& other) {
  std::vector<float> ones(one.cols);
  std::vector<float> others(one.cols);
  for (int64_t row = 0; row < one.rows; ++row) {
    one.read(row, 0, ones);
    other.read(row, 0, others);
    if (ones != others) return false;
  }
  return true;
}

// As in transformers, tied embeddings may be stored under either name, and two tables that differ
// are not tied, whatever the config says.
void settle_tying(ModelConfig& config, Safetensors& stored) {
  const auto head = stored.find(unembedding_weight);
  if (!config.tied_embeddings || head == stored.end()) return;
  const TensorSpec spec = ModelLayout(config).embedding.weight;
  const auto [embedding, was_absent] = stored.emplace(spec.name, head->second);
  config.tied_embeddings = was_absent || have_equal_values(open_as(embedding->second, spec),
                                                           open_as(head->second, spec));
  if (config.tied_embeddings) stored.erase(head);
}

// A bias or an adapter that was left out would give another model's answers. Further layers and
// heads may be left, and so may the tables of RoPE that older checkpoints hold.
void refuse_unused_tensors(const Safetensors& stored, const StoredModel& model) {
  std::set<std::string> scopes{"lm_head."};
  for (const auto& used : model.tensors) {
    scopes.insert(used.first.substr(0, used.first.rfind('.') + 1));
  }
  for (int layer = 0; layer < model.config.layers; ++layer) {
    scopes.insert(layer_prefix(model.config, layer));
  }
  for (const std::string& scope : scopes) {
    for (auto entry = stored.lower_bound(scope);
         entry != stored.end() && entry->first.starts_with(scope); ++entry) {
      const auto& [name, tensor] = *entry;
      if (model.tensors.contains(name) || name.find(".rotary_emb.") != std::string::npos) continue;
      throw std::runtime_error(
          fmt::format("{}: tensor {} has no place in the model that config.json describes",
                      tensor.file.path, tensor.name));
    }
  }
}

WeightType commonest_type(const std::map<std::string, StoredTensor>& tensors) {
  std::map<WeightType, int64_t> counts;
  for (const auto& [name, tensor] : tensors) counts[tensor.type] += tensor.rows * tensor.cols;
  return std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })
      ->first;
}

}  // namespace

StoredModel read_stored_model(const ModelFiles& files) {
  StoredModel model{read_model_config(files)};
  Safetensors stored = read_safetensors(files);
  restore_base(stored, model.config.names);
  settle_tying(model.config, stored);
  for (const TensorSpec& spec : ModelLayout(model.config).tensors()) {
    const auto found = stored.find(spec.name);
    if (found == stored.end()) {
      throw std::runtime_error(
          fmt::format("{}: tensor {} is missing", files.location(), spec.name));
    }
    model.tensors.emplace(spec.name, open_as(found->second, spec));
  }
  refuse_unused_tensors(stored, model);
  model.config.weight_type = commonest_type(model.tensors);
  return model;
}

}  // namespace llmbench::engine
