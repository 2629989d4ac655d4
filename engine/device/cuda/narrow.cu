// Rounds weights as they are loaded. The GPU reads the floats straight from pinned memory.

#include "engine/device/cuda/common.cuh"

namespace llmbench::engine::cuda {
namespace {

constexpr int narrowing_threads = 256;
constexpr int floats_per_thread = 16;

template <typename T>
__global__ void narrow_weights(const float* from, int count, T* to, float* too_large) {
  const int first =
      static_cast<int>(blockIdx.x) * narrowing_threads * floats_per_thread + thread_index();
  // Each read crosses the bus, so all are sent off before any is used.
  float values[floats_per_thread];
#pragma unroll
  for (int i = 0; i < floats_per_thread; ++i) {
    const int index = first + i * narrowing_threads;
    values[i] = index < count ? from[index] : 0;
  }
#pragma unroll
  for (int i = 0; i < floats_per_thread; ++i) {
    const int index = first + i * narrowing_threads;
    if (index >= count) return;
    const T element = narrow<T>(values[i]);
    to[index] = element;
    if (fabsf(widen(element)) > FLT_MAX && fabsf(values[i]) <= FLT_MAX) *too_large = values[i];
  }
}

}  // namespace

cudaError_t launch_narrow(Queue queue, const float* from, int count, void* to, float* too_large) {
  return with_element(queue, [&]<typename T> {
    return launch(queue, narrow_weights<T>, divide_up(count, narrowing_threads * floats_per_thread),
                  narrowing_threads, from, count, static_cast<T*>(to), too_large);
  });
}

}  // namespace llmbench::engine::cuda
