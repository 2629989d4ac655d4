// The GPU's arithmetic, all but the matrix products. Each function launches on the queue's stream
// and returns the launch's result. Elements are 16 bits wide, and sums are taken in f32.
//
// The .cu files include this, so it must stay clear of fmt, which nvcc cannot compile.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "engine/device/device.h"

namespace llmbench::engine::cuda {

enum class Element { bf16, f16 };

struct Queue {
  cudaStream_t stream;
  Element element;
};

// For planted faults: a wait on the GPU, which the host can cut short at any time.
struct Delay {
  int64_t nanoseconds = 0;
  const volatile int* cancelled = nullptr;  // in pinned memory
};

cudaError_t launch_spin(Queue queue, Delay delay);

// Rounds floats to elements. If a finite one becomes infinite, it is left in `too_large`. The
// floats and `too_large` may be in pinned memory.
cudaError_t launch_narrow(Queue queue, const float* from, int count, void* to, float* too_large);

// Sets each row of `out` to the bias.
cudaError_t launch_repeat_bias(Queue queue, const Matrix& weights, Tensor out);
// out = activation(products + bias), for a matrix that has an activation.
cudaError_t launch_activate(Queue queue, Tensor products, const Matrix& weights, Tensor out);

// These do what the methods of Device with the same names do.
cudaError_t launch_embed(Queue queue, const Matrix& table, int first_token, const Batch& batch,
                         Tensor out);
cudaError_t launch_select_rows(Queue queue, Tensor in, const int32_t* rows, Tensor out);
// With no `delta`, the residual is only read.
cudaError_t launch_add_and_norm(Queue queue, Tensor residual, const void* delta, const Norm& norm,
                                Tensor out);
cudaError_t launch_apply_penalties(Queue queue, Tensor shard, int first_token, const Batch& batch,
                                   Delay delay);
// `jobs` and `tokens` must be within the GPU's reach.
cudaError_t launch_sample(Queue queue, ShardedLogits logits, const SamplingJob* jobs,
                          int32_t* tokens);

constexpr int max_head_dim = 256;

// One layer's attention, as its kernels see it.
struct Attention {
  void* qkv;
  void* kv_cache;
  HeadLayout heads;
  Batch batch;
  const float* slopes = nullptr;  // ALiBi's
};

cudaError_t launch_rotate_and_cache(Queue queue, const Attention& layer, const float* frequencies);

// Attention takes two kernels, which share out a step's tokens. This one is for tokens that are the
// only ones of their sequence. It splits their contexts among up to `max_parts` blocks in all.
constexpr int floats_per_attention_part = max_head_dim + 2;
cudaError_t launch_attend_decode(Queue queue, const Attention& layer, float* parts, int max_parts,
                                 Tensor out);
// And this one is for the rest.
cudaError_t launch_attend_prefill(Queue queue, const Attention& layer, Tensor out);

}  // namespace llmbench::engine::cuda
