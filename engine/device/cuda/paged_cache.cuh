// Where the attention kernels find things. The cache is [block][kv head][keys, values][token][dim].
#pragma once

#include "engine/device/cuda/common.cuh"

namespace llmbench::engine::cuda {

// Heads count through the queries, then the keys, then the values.
template <typename T>
__device__ T* head_of(const Attention& layer, int token, int head) {
  return static_cast<T*>(layer.qkv) + static_cast<size_t>(token) * layer.heads.qkv_width() +
         head * layer.heads.head_dim;
}

// What one KV head has cached of the sequence that a token belongs to.
template <typename T>
class CachedHead {
 public:
  __device__ CachedHead(const Attention& layer, int token, int kv_head)
      : blocks_(layer.batch.block_tables + layer.batch.table_starts[token]),
        head_dim_(layer.heads.head_dim),
        block_size_(layer.heads.kv_heads * 2 * page_size()),
        first_page_(static_cast<T*>(layer.kv_cache) + kv_head * 2 * page_size()) {}

  __device__ T* key(int position) const {
    return first_page_ + static_cast<size_t>(blocks_[position / kv_block_tokens]) * block_size_ +
           position % kv_block_tokens * head_dim_;
  }
  __device__ T* value(int position) const { return key(position) + page_size(); }
  // Also the distance from a key to its value.
  __device__ int page_size() const { return kv_block_tokens * head_dim_; }

 private:
  const int32_t* blocks_;
  int head_dim_;
  int block_size_;
  T* first_page_;
};

// Whether the step holds another token, `other`, of the same sequence.
__device__ inline bool same_sequence(const Batch& batch, int token, int other) {
  return other >= 0 && other < batch.token_count &&
         batch.table_starts[other] == batch.table_starts[token];
}

__device__ inline bool is_alone(const Batch& batch, int token) {
  return !same_sequence(batch, token, token - 1) && !same_sequence(batch, token, token + 1);
}

// What a query head's score loses for each position by which a key precedes the query. Distances
// are taken as whole numbers, so that scores are as precise late in a sequence as early.
__device__ inline float slope_of(const Attention& layer, int head) {
  return layer.slopes != nullptr ? layer.slopes[head] : 0;
}

// The score of no key. It is finite, so that the difference between two of them is zero.
constexpr float no_score = -FLT_MAX;

}  // namespace llmbench::engine::cuda
