#pragma once

#include <vector>

#include "engine/device/device.h"
#include "engine/model/checkpoint/checkpoint.h"
#include "engine/model/communicator.h"
#include "engine/model/sharding.h"
#include "engine/model/weights.h"

namespace llmbench::engine {

// The most that one step and the cache can hold.
struct Capacity {
  int tokens;
  int sequences;
  int kv_blocks;
};

// One rank's part of a decoder of any family. All its memory is allocated up front.
class Decoder {
 public:
  // If the device is too small, the exception says what is needed and what to lower.
  Decoder(const Checkpoint& checkpoint, Device& device, Communicator& group, Capacity capacity);

  // Writes zeros to the first blocks of the KV cache, so that their memory is resident.
  void touch_kv_blocks(int blocks);

  // Enqueues a step as far as this rank's shard of the logits: 2 x layers + 1 all-reduces. The work
  // depends on the batch's sizes and addresses alone, so it can be recorded as a graph.
  void forward(const Batch& batch);
  // The rest of it: the penalties and, if any logits are wanted, an all-gather.
  ShardedLogits gather_logits(const Batch& batch);

 private:
  // Room for a tensor of any number of rows up to a limit.
  struct Workspace {
    Buffer memory;
    int cols;

    Tensor rows(int count) const { return {memory.get(), count, cols}; }
  };

  Workspace make_workspace(int max_rows, int cols);
  void embed(const Batch& batch, Tensor residual);
  void attention(int layer, const Batch& batch, Tensor hidden);
  void mlp(int layer, Tensor hidden);
  void unembed(const Batch& batch, Tensor hidden);
  Tensor own_logits(const Batch& batch) const;

  ModelConfig config_;
  Device& device_;
  Communicator& group_;
  Sharding sharding_;
  Weights weights_;
  std::vector<Buffer> kv_caches_;  // one per layer

  Workspace residual_;     // [tokens, hidden]
  Workspace hidden_;       // [tokens, hidden]
  Workspace qkv_;          // [tokens, this rank's queries, keys and values]
  Workspace attended_;     // [tokens, this rank's queries]
  Workspace expanded_;     // [tokens, this rank's MLP width, twice if gated]
  Workspace activated_;    // [tokens, this rank's MLP width]
  Workspace last_hidden_;  // [sequences, hidden]
  Workspace logits_;       // [ranks x sequences, vocabulary shard]
};

}  // namespace llmbench::engine
