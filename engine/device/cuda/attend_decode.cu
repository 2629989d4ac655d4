// Attention for a sequence's one new token. There are too few such tokens to fill a GPU, so each
// context is split among blocks, and a second kernel merges their parts. The grid depends on the
// number of tokens alone, so a graph holds for any lengths.

#include <algorithm>

#include "engine/device/cuda/paged_cache.cuh"

namespace llmbench::engine::cuda {
namespace {

constexpr int decode_threads = 128;
constexpr int keys_in_flight = 4;
constexpr int max_splits = 16;

// Lanes work in teams, which take a key at a time. Each lane has one pack of the head.
__device__ int team_lanes(int head_dim) {
  int lanes = 1;
  while (lanes * pack_size < head_dim) lanes *= 2;
  return lanes;
}

// A softmax over some of the keys, not yet divided through. Weights are relative to `top`.
struct Partial {
  float top = no_score;
  float total = 0;
  float sum = 0;  // of the weighted values, in one dimension

  __device__ void add(const Partial& other) {
    const float new_top = fmaxf(top, other.top);
    const float mine = __expf(top - new_top);
    const float theirs = __expf(other.top - new_top);
    *this = {new_top, total * mine + other.total * theirs, sum * mine + other.sum * theirs};
  }
};

// blockIdx is (token, query head, split). A part is its top, its total and then its sums.
__device__ size_t part_offset(int split, int splits) {
  return ((size_t{blockIdx.x} * gridDim.y + blockIdx.y) * splits + split) *
         floats_per_attention_part;
}

template <typename T>
__device__ void write_output(const Partial& whole, int dim, int head_dim, T* out) {
  out[(size_t{blockIdx.x} * gridDim.y + blockIdx.y) * head_dim + dim] =
      narrow<T>(whole.sum / whole.total);
}

template <typename T>
__global__ void __launch_bounds__(decode_threads)
    attend_decode(Attention layer, float* parts, T* out) {
  const int token = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y);
  const int split = static_cast<int>(blockIdx.z);
  const int splits = static_cast<int>(gridDim.z);
  if (!is_alone(layer.batch, token)) return;

  const int head_dim = layer.heads.head_dim;
  const int lanes = team_lanes(head_dim);
  const int teams = decode_threads / lanes;
  const int team = thread_index() / lanes;
  const int first_dim = thread_index() % lanes * pack_size;
  const int length = layer.batch.positions[token] + 1;
  const CachedHead<T> cache(layer, token, layer.heads.kv_head_of(head));
  const Pack<T> query = load_pack(head_of<T>(layer, token, head), first_dim, head_dim);
  const float scale = rsqrtf(static_cast<float>(head_dim));
  const float slope = slope_of(layer, head);

  float top = no_score;
  float total = 0;
  float sums[pack_size] = {};
  const int round = teams * keys_in_flight;
  for (int start = split * round; start < length; start += splits * round) {
    // The table is read first, so that all the keys and values can be on their way at once. Past
    // the end, the last key stands in, with no weight.
    const T* places[keys_in_flight];
#pragma unroll
    for (int k = 0; k < keys_in_flight; ++k) {
      places[k] = cache.key(min(start + k * teams + team, length - 1));
    }
    Pack<T> keys[keys_in_flight];
    Pack<T> values[keys_in_flight];
#pragma unroll
    for (int k = 0; k < keys_in_flight; ++k) {
      keys[k] = load_pack(places[k], first_dim, head_dim);
      values[k] = load_pack(places[k] + cache.page_size(), first_dim, head_dim);
    }
#pragma unroll
    for (int k = 0; k < keys_in_flight; ++k) {
      float score = 0;
#pragma unroll
      for (int i = 0; i < pack_size; ++i) score += query[i] * keys[k][i];
      const int distance = length - 1 - (start + k * teams + team);
      score = warp_reduce(score, Sum(), lanes) * scale - slope * static_cast<float>(distance);
      if (distance < 0) continue;
      const float new_top = fmaxf(top, score);
      const float kept = __expf(top - new_top);
      const float weight = __expf(score - new_top);
      top = new_top;
      total = total * kept + weight;
#pragma unroll
      for (int i = 0; i < pack_size; ++i) sums[i] = sums[i] * kept + weight * values[k][i];
    }
  }

  __shared__ float team_tops[decode_threads];
  __shared__ float team_totals[decode_threads];
  __shared__ float team_sums[decode_threads * pack_size];
  if (first_dim == 0) {
    team_tops[team] = top;
    team_totals[team] = total;
  }
#pragma unroll
  for (int i = 0; i < pack_size; ++i) team_sums[thread_index() * pack_size + i] = sums[i];
  __syncthreads();

  for (int dim = thread_index(); dim < head_dim; dim += decode_threads) {
    Partial part;
    for (int t = 0; t < teams; ++t) {
      part.add({team_tops[t], team_totals[t], team_sums[t * lanes * pack_size + dim]});
    }
    if (splits == 1) {
      write_output(part, dim, head_dim, out);
      continue;
    }
    float* stored = parts + part_offset(split, splits);
    if (dim == 0) {
      stored[0] = part.top;
      stored[1] = part.total;
    }
    stored[2 + dim] = part.sum;
  }
}

template <typename T>
__global__ void merge_attention(Attention layer, const float* parts, int splits, T* out) {
  const int dim = thread_index();
  if (dim >= layer.heads.head_dim || !is_alone(layer.batch, static_cast<int>(blockIdx.x))) return;
  Partial whole;
#pragma unroll 4
  for (int split = 0; split < splits; ++split) {
    const float* stored = parts + part_offset(split, splits);
    whole.add({stored[0], stored[1], stored[2 + dim]});
  }
  write_output(whole, dim, layer.heads.head_dim, out);
}

}  // namespace

cudaError_t launch_attend_decode(Queue queue, const Attention& layer, float* parts, int max_parts,
                                 Tensor out) {
  const int tokens = layer.batch.token_count;
  const int heads = layer.heads.query_heads;
  const int splits = std::clamp(max_parts / tokens / heads, 1, max_splits);
  return with_element(queue, [&]<typename T> {
    auto* result = static_cast<T*>(out.data);
    const cudaError_t error = launch(queue, attend_decode<T>, dim3(tokens, heads, splits),
                                     decode_threads, layer, parts, result);
    if (error != cudaSuccess || splits == 1) return error;
    return launch(queue, merge_attention<T>, dim3(tokens, heads),
                  threads_for(layer.heads.head_dim, max_head_dim), layer, parts, splits, result);
  });
}

}  // namespace llmbench::engine::cuda
