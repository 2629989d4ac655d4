#include "engine/device/cuda/paged_cache.cuh"

namespace llmbench::engine::cuda {
namespace {

constexpr int rope_threads = 256;

// A head that is not rotated may have an odd size.
__host__ __device__ int pairs_in_head(const HeadLayout& heads) {
  return divide_up(heads.head_dim, 2);
}

__host__ __device__ int pairs_in_token(const HeadLayout& heads) {
  return (heads.query_heads + 2 * heads.kv_heads) * pairs_in_head(heads);
}

// A thread takes elements i and i + half of one head of the token blockIdx.x.
template <typename T>
__global__ void rotate_and_cache(Attention layer, const float* frequencies) {
  const HeadLayout& heads = layer.heads;
  const int half = pairs_in_head(heads);
  const int token = static_cast<int>(blockIdx.x);
  const int pair = static_cast<int>(blockIdx.y) * rope_threads + thread_index();
  if (pair >= pairs_in_token(heads)) return;
  const int head = pair / half;
  const int i = pair % half;
  const bool has_second = i + half < heads.head_dim;
  const int position = layer.batch.positions[token];
  const bool is_value = head >= heads.query_heads + heads.kv_heads;

  T* elements = head_of<T>(layer, token, head);
  T first = elements[i];
  T second = elements[has_second ? i + half : i];
  if (frequencies != nullptr && !is_value) {
    float sine = 0;
    float cosine = 0;
    sincosf(static_cast<float>(position) * frequencies[i], &sine, &cosine);
    const float x = widen(first);
    const float y = widen(second);
    elements[i] = first = narrow<T>(x * cosine - y * sine);
    elements[i + half] = second = narrow<T>(y * cosine + x * sine);
  }
  if (head < heads.query_heads) return;
  const CachedHead<T> cache(layer, token, (head - heads.query_heads) % heads.kv_heads);
  T* slot = is_value ? cache.value(position) : cache.key(position);
  slot[i] = first;
  if (has_second) slot[i + half] = second;
}

}  // namespace

cudaError_t launch_rotate_and_cache(Queue queue, const Attention& layer, const float* frequencies) {
  const dim3 blocks(layer.batch.token_count, divide_up(pairs_in_token(layer.heads), rope_threads));
  return with_element(queue, [&]<typename T> {
    return launch(queue, rotate_and_cache<T>, blocks, rope_threads, layer, frequencies);
  });
}

}  // namespace llmbench::engine::cuda
