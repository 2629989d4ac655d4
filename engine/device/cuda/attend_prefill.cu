// Attention for prompts. A block takes a tile of consecutive tokens through one head. It reads the
// keys and values a tile at a time into shared memory, and keeps a running softmax for each token.

#include "engine/device/cuda/paged_cache.cuh"

namespace llmbench::engine::cuda {
namespace {

constexpr int prefill_warps = 8;
constexpr int prefill_threads = prefill_warps * warp_lanes;
constexpr int queries_per_warp = 2;
constexpr int tile_queries = prefill_warps * queries_per_warp;
constexpr int tile_keys = warp_lanes;
constexpr int max_packs = max_head_dim / pack_size;
constexpr int dims_per_lane = max_head_dim / warp_lanes;

template <typename T>
struct Tiles {
  Pack<T> queries[tile_queries][max_packs];
  Pack<T> keys[tile_keys][max_packs + 1];  // padded, so that lanes read from different banks
  Pack<T> values[tile_keys][max_packs];
};

// One query's running softmax, with weights relative to `top`. A lane holds the sums of dimensions
// lane, lane + 32 and so on.
struct Running {
  float top = no_score;
  float total = 0;
  float sums[dims_per_lane] = {};

  // Takes in a score from each lane, and returns that lane's weight.
  __device__ float weigh(float score, bool visible) {
    const float new_top = fmaxf(top, warp_reduce(visible ? score : no_score, Largest()));
    const float kept = __expf(top - new_top);
    const float weight = visible ? __expf(score - new_top) : 0;
    top = new_top;
    total = total * kept + warp_reduce(weight, Sum());
#pragma unroll
    for (float& sum : sums) sum *= kept;
    return weight;
  }
};

// A warp's queries against the tile of keys, where key k is visible to query q if k <= newest + q.
// Each lane scores one key.
template <typename T>
__device__ void attend_to_tile(const Tiles<T>& tiles, int head_dim, float slope, int newest,
                               Running (&running)[queries_per_warp]) {
  const int lane = thread_index() % warp_lanes;
  const int first_query = thread_index() / warp_lanes * queries_per_warp;
  float weights[queries_per_warp] = {};
  for (int pack = 0; pack < divide_up(head_dim, pack_size); ++pack) {
    const Pack<T> key = tiles.keys[lane][pack];
#pragma unroll
    for (int q = 0; q < queries_per_warp; ++q) {
      const Pack<T> query = tiles.queries[first_query + q][pack];
#pragma unroll
      for (int i = 0; i < pack_size; ++i) weights[q] += query[i] * key[i];
    }
  }
  const float scale = rsqrtf(static_cast<float>(head_dim));
#pragma unroll
  for (int q = 0; q < queries_per_warp; ++q) {
    const int distance = newest + q - lane;
    const float score = weights[q] * scale - slope * static_cast<float>(distance);
    weights[q] = running[q].weigh(score, distance >= 0);
  }

  for (int key = 0; key < min(tile_keys, newest + queries_per_warp); ++key) {
    float weight[queries_per_warp];
#pragma unroll
    for (int q = 0; q < queries_per_warp; ++q) weight[q] = __shfl_sync(whole_warp, weights[q], key);
#pragma unroll
    for (int i = 0; i < dims_per_lane; ++i) {
      const int dim = lane + i * warp_lanes;
      if (dim >= head_dim) break;
      const float value = widen(reinterpret_cast<const T*>(tiles.values[key])[dim]);
#pragma unroll
      for (int q = 0; q < queries_per_warp; ++q) running[q].sums[i] += weight[q] * value;
    }
  }
}

// For `count` tokens of one sequence, from `first`. Rows of a tile that have no token or key repeat
// the last that does, so that nothing stale is read.
template <typename T>
__device__ void attend_run(const Attention& layer, int first, int count, Tiles<T>& tiles, T* out) {
  const int head = static_cast<int>(blockIdx.y);
  const int head_dim = layer.heads.head_dim;
  const int packs = divide_up(head_dim, pack_size);
  const int first_position = layer.batch.positions[first];
  const int length = first_position + count;
  const int first_query = thread_index() / warp_lanes * queries_per_warp;
  const CachedHead<T> cache(layer, first, layer.heads.kv_head_of(head));
  const float slope = slope_of(layer, head);

  for (int i = thread_index(); i < tile_queries * packs; i += prefill_threads) {
    const T* query = head_of<T>(layer, first + min(i / packs, count - 1), head);
    tiles.queries[i / packs][i % packs] = load_pack(query, i % packs * pack_size, head_dim);
  }
  Running running[queries_per_warp];
  for (int start = 0; start < length; start += tile_keys) {
    for (int i = thread_index(); i < tile_keys * packs; i += prefill_threads) {
      const int position = min(start + i / packs, length - 1);
      const int dim = i % packs * pack_size;
      tiles.keys[i / packs][i % packs] = load_pack(cache.key(position), dim, head_dim);
      tiles.values[i / packs][i % packs] = load_pack(cache.value(position), dim, head_dim);
    }
    __syncthreads();
    if (first_query < count) {
      attend_to_tile(tiles, head_dim, slope, first_position + first_query - start, running);
    }
    __syncthreads();
  }

#pragma unroll
  for (int q = 0; q < queries_per_warp; ++q) {
    if (first_query + q >= count) break;
    T* result = out + (static_cast<size_t>(first + first_query + q) * gridDim.y + head) * head_dim;
#pragma unroll
    for (int i = 0; i < dims_per_lane; ++i) {
      const int dim = thread_index() % warp_lanes + i * warp_lanes;
      if (dim < head_dim) result[dim] = narrow<T>(running[q].sums[i] / running[q].total);
    }
  }
}

// A tile may hold the end of one prompt and the start of another.
template <typename T>
__global__ void __launch_bounds__(prefill_threads) attend_prefill(Attention layer, T* out) {
  __shared__ Tiles<T> tiles;
  const int tile_start = static_cast<int>(blockIdx.x) * tile_queries;
  const int tile_end = min(tile_start + tile_queries, layer.batch.token_count);
  for (int first = tile_start, end = 0; first < tile_end; first = end) {
    end = first + 1;
    while (end < tile_end && same_sequence(layer.batch, first, end)) ++end;
    if (!is_alone(layer.batch, first)) attend_run(layer, first, end - first, tiles, out);
  }
}

}  // namespace

cudaError_t launch_attend_prefill(Queue queue, const Attention& layer, Tensor out) {
  const dim3 blocks(divide_up(layer.batch.token_count, tile_queries), layer.heads.query_heads);
  return with_element(queue, [&]<typename T> {
    return launch(queue, attend_prefill<T>, blocks, prefill_threads, layer,
                  static_cast<T*>(out.data));
  });
}

}  // namespace llmbench::engine::cuda
