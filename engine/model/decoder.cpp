#include "engine/model/decoder.h"

#include "engine/device/nvtx.h"
#include "engine/device/out_of_memory.h"

namespace llmbench::engine {
namespace {

const float* floats(const Buffer& buffer) {
  return static_cast<const float*>(buffer.get());
}

// In one layer.
size_t kv_block_bytes(const Sharding& sharding, const Device& device) {
  return 2 * device.activation_bytes() * kv_block_tokens * sharding.heads.kv_heads *
         sharding.heads.head_dim;
}

std::string describe_needs(const ModelConfig& config, const Device& device,
                           const Communicator& group, Capacity capacity) {
  const Sharding sharding(config, group.size(), group.rank());
  const size_t hidden = config.hidden_size;
  const size_t vocabulary = sharding.vocabulary.size;
  const size_t layer_width = sharding.heads.qkv_width() + sharding.queries().size +
                             (config.gated_mlp ? 3 : 2) * sharding.mlp.size;
  const size_t activations = capacity.tokens * (2 * hidden + layer_width) +
                             capacity.sequences * (hidden + group.size() * vocabulary);
  return fmt::format(
      "This rank needs {} for weights (raise tp), {} for {} KV blocks (lower kv_blocks), and {} "
      "for activations (lower max_num_batched_tokens or max_num_seqs)",
      describe_bytes(share_bytes(config, sharding, device.weight_bytes(config.weight_type))),
      describe_bytes(kv_block_bytes(sharding, device) * capacity.kv_blocks * config.layers),
      capacity.kv_blocks, describe_bytes(activations * device.activation_bytes()));
}

}  // namespace

Decoder::Decoder(const Checkpoint& checkpoint, Device& device, Communicator& group,
                 Capacity capacity) try
    : config_(checkpoint.config()),
      device_(device),
      group_(group),
      sharding_(config_, group.size(), group.rank()),
      weights_(checkpoint, sharding_, device),
      residual_(make_workspace(capacity.tokens, config_.hidden_size)),
      hidden_(make_workspace(capacity.tokens, config_.hidden_size)),
      qkv_(make_workspace(capacity.tokens, sharding_.heads.qkv_width())),
      attended_(make_workspace(capacity.tokens, sharding_.queries().size)),
      expanded_(make_workspace(capacity.tokens, weights_.layers[0].mlp_in.outputs)),
      activated_(make_workspace(capacity.tokens, sharding_.mlp.size)),
      last_hidden_(make_workspace(capacity.sequences, config_.hidden_size)),
      logits_(make_workspace(group.size() * capacity.sequences, sharding_.vocabulary.size)) {
  for (int layer = 0; layer < config_.layers; ++layer) {
    kv_caches_.push_back(device.allocate(kv_block_bytes(sharding_, device) * capacity.kv_blocks));
  }
} catch (const OutOfDeviceMemory& error) {
  throw OutOfDeviceMemory(fmt::format(
      "{}. {}", error.what(), describe_needs(checkpoint.config(), device, group, capacity)));
}

Decoder::Workspace Decoder::make_workspace(int max_rows, int cols) {
  return {device_.allocate(device_.activation_bytes() * max_rows * cols), cols};
}

void Decoder::touch_kv_blocks(int blocks) {
  const std::vector<std::byte> zeros(kv_block_bytes(sharding_, device_) * blocks);
  for (const Buffer& cache : kv_caches_) device_.upload(cache.get(), zeros.data(), zeros.size());
  device_.synchronize();
}

void Decoder::forward(const Batch& batch) {
  const Tensor residual = residual_.rows(batch.token_count);
  const Tensor hidden = hidden_.rows(batch.token_count);

  embed(batch, residual);
  device_.norm(residual, weights_.layers[0].attention_norm, hidden);
  for (int layer = 0; layer < config_.layers; ++layer) {
    attention(layer, batch, hidden);
    device_.add_and_norm(residual, hidden, weights_.layers[layer].mlp_norm, hidden);
    mlp(layer, hidden);
    const Norm& next_norm = layer + 1 < config_.layers ? weights_.layers[layer + 1].attention_norm
                                                       : weights_.final_norm;
    device_.add_and_norm(residual, hidden, next_norm, hidden);
  }
  if (batch.logit_count > 0) unembed(batch, hidden);
}

void Decoder::embed(const Batch& batch, Tensor residual) {
  const NvtxRange range("embedding");
  device_.embed(weights_.embedding, sharding_.vocabulary.first, batch, residual);
  group_.all_reduce(residual.data, residual.size(), device_.activation_type(), ncclSum);
  if (weights_.embedding_norm) device_.norm(residual, *weights_.embedding_norm, residual);
}

void Decoder::attention(int layer, const Batch& batch, Tensor hidden) {
  const NvtxRange range("attention");
  const Tensor qkv = qkv_.rows(hidden.rows);
  const Tensor attended = attended_.rows(hidden.rows);
  void* kv_cache = kv_caches_[layer].get();
  device_.linear(hidden, weights_.layers[layer].qkv, qkv);
  device_.rotate_and_cache(qkv, sharding_.heads, floats(weights_.rope_frequencies), batch,
                           kv_cache);
  device_.attend(qkv, sharding_.heads, floats(weights_.alibi_slopes), batch, kv_cache, attended);
  device_.linear(attended, weights_.layers[layer].attention_out, hidden);
  group_.all_reduce(hidden.data, hidden.size(), device_.activation_type(), ncclSum);
}

void Decoder::mlp(int layer, Tensor hidden) {
  const NvtxRange range("mlp");
  const Tensor expanded = expanded_.rows(hidden.rows);
  const Tensor activated = activated_.rows(hidden.rows);
  device_.linear_and_activate(hidden, weights_.layers[layer].mlp_in, expanded, activated);
  device_.linear(activated, weights_.layers[layer].mlp_out, hidden);
  group_.all_reduce(hidden.data, hidden.size(), device_.activation_type(), ncclSum);
}

void Decoder::unembed(const Batch& batch, Tensor hidden) {
  const NvtxRange range("logits");
  const Tensor last_hidden = last_hidden_.rows(batch.logit_count);
  device_.select_rows(hidden, batch.logit_rows, last_hidden);
  device_.linear(last_hidden, weights_.unembedding(), own_logits(batch));
}

// Where the all-gather would put them, which saves it a copy.
Tensor Decoder::own_logits(const Batch& batch) const {
  Tensor shard = logits_.rows(batch.logit_count);
  shard.data = static_cast<std::byte*>(shard.data) +
               group_.rank() * shard.size() * device_.activation_bytes();
  return shard;
}

ShardedLogits Decoder::gather_logits(const Batch& batch) {
  const NvtxRange range("logits");
  const Tensor shard = own_logits(batch);
  void* whole = logits_.memory.get();
  if (batch.logit_count > 0) {
    if (batch.penalties != nullptr) {
      device_.apply_penalties(shard, sharding_.vocabulary.first, batch);
    }
    group_.all_gather(shard.data, whole, shard.size(), device_.activation_type());
  }
  return {whole, shard.rows, shard.cols, config_.vocab_size};
}

}  // namespace llmbench::engine
