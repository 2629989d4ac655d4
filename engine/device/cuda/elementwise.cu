// Kernels that treat each row of a tensor by itself. blockIdx.x is the row.

#include "engine/device/cuda/common.cuh"

namespace llmbench::engine::cuda {
namespace {

constexpr int max_row_threads = 512;
constexpr int max_tile_threads = 128;

template <typename T>
__device__ T* own_row(T* tensor, int cols) {
  return tensor + size_t{blockIdx.x} * cols;
}

// Row `indexes[row] - first` of the table, or zeros if it has no such row.
template <typename T>
__global__ void gather_rows(const T* table, int rows, int cols, const int32_t* indexes, int first,
                            T* out) {
  const int index = indexes[blockIdx.x] - first;
  const bool held = index >= 0 && index < rows;
  const T* source = table + static_cast<size_t>(held ? index : 0) * cols;
  for (int col = thread_index() * pack_size; col < cols; col += block_threads() * pack_size) {
    store_pack(load_pack(source, col, held ? cols : 0), own_row(out, cols), col, cols);
  }
}

// A column's weight or bias, or zero if there are none. Past the row's end, the last stands in.
__device__ float value_at(const float* values, int col, int cols) {
  return values != nullptr ? values[min(col, cols - 1)] : 0;
}

// A LayerNorm if there is a bias. Its variance takes a pass of its own, since the mean of the
// squares less the square of the mean would cancel. A thread reads only what no other writes, so
// `out` may be either input.
template <typename T>
__global__ void add_and_norm(T* residuals, const T* deltas, const float* weight, const float* bias,
                             float epsilon, int cols, T* out) {
  T* residual = own_row(residuals, cols);
  const int first = thread_index() * pack_size;
  const int stride = block_threads() * pack_size;
  const auto mean_of = [cols](float sum) {
    return block_reduce(sum, Sum()) / static_cast<float>(cols);
  };
  float total = 0;
  float squares = 0;
  for (int col = first; col < cols; col += stride) {
    Pack<T> sum = load_pack(residual, col, cols);
    if (deltas != nullptr) {
      const Pack<T> delta = load_pack(own_row(deltas, cols), col, cols);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) sum.set(i, narrow<T>(sum[i] + delta[i]));
      store_pack(sum, residual, col, cols);
    }
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      total += sum[i];
      squares += sum[i] * sum[i];
    }
  }

  float centre = 0;
  if (bias != nullptr) {
    centre = mean_of(total);
    squares = 0;
    for (int col = first; col < cols; col += stride) {
      const Pack<T> pack = load_pack(residual, col, cols);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) {
        if (col + i < cols) squares += (pack[i] - centre) * (pack[i] - centre);
      }
    }
  }

  const float scale = rsqrtf(mean_of(squares) + epsilon);
  for (int col = first; col < cols; col += stride) {
    Pack<T> pack = load_pack(residual, col, cols);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const float scaled = (pack[i] - centre) * scale * value_at(weight, col + i, cols);
      pack.set(i, narrow<T>(scaled + value_at(bias, col + i, cols)));
    }
    store_pack(pack, own_row(out, cols), col, cols);
  }
}

// For kernels that give a thread one pack. blockIdx.y is the tile of the row.
__device__ int own_pack() {
  return (static_cast<int>(blockIdx.y) * block_threads() + thread_index()) * pack_size;
}

template <typename T>
__global__ void repeat_bias(const float* bias, int cols, T* out) {
  const int col = own_pack();
  if (col >= cols) return;
  Pack<T> pack{};
#pragma unroll
  for (int i = 0; i < pack_size; ++i) pack.set(i, narrow<T>(value_at(bias, col + i, cols)));
  store_pack(pack, own_row(out, cols), col, cols);
}

__device__ float sigmoid(float x) {
  return 1 / (1 + __expf(-x));
}

// (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel where y is negative.
template <typename T>
__global__ void gelu(const T* products, const float* bias, int cols, T* out) {
  constexpr float root_of_two_over_pi = 0.7978845608F;
  const int col = own_pack();
  if (col >= cols) return;
  Pack<T> pack = load_pack(own_row(products, cols), col, cols);
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    const float x = pack[i] + value_at(bias, col + i, cols);
    pack.set(i, narrow<T>(x * sigmoid(2 * root_of_two_over_pi * (x + 0.044715F * x * x * x))));
  }
  store_pack(pack, own_row(out, cols), col, cols);
}

template <typename T>
__global__ void swiglu(const T* products, const float* bias, int cols, T* out) {
  const int col = own_pack();
  if (col >= cols) return;
  const T* row = own_row(products, 2 * cols);
  const Pack<T> gates = load_pack(row, col, cols);
  Pack<T> pack = load_pack(row + cols, col, cols);
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    const float gate = gates[i] + value_at(bias, col + i, cols);
    const float value = pack[i] + value_at(bias, cols + col + i, 2 * cols);
    pack.set(i, narrow<T>(gate * sigmoid(gate) * value));
  }
  store_pack(pack, own_row(out, cols), col, cols);
}

__global__ void spin(Delay delay) {
  wait_out(delay);
}

int threads_for_row(int cols) {
  return threads_for(divide_up(cols, pack_size), max_row_threads);
}

// For the kernels that call own_pack(). After its inputs, each takes the width and the output.
template <typename T, typename Kernel, typename... Inputs>
cudaError_t launch_on_packs(Queue queue, Kernel kernel, Tensor out, Inputs... inputs) {
  const int packs = divide_up(out.cols, pack_size);
  const int threads = threads_for(packs, max_tile_threads);
  return launch(queue, kernel, dim3(out.rows, divide_up(packs, threads)), threads, inputs...,
                out.cols, static_cast<T*>(out.data));
}

const float* floats_in(const Buffer& buffer) {
  return static_cast<const float*>(buffer.get());
}

cudaError_t launch_gather(Queue queue, Tensor table, const int32_t* indexes, int first,
                          Tensor out) {
  return with_element(queue, [&]<typename T> {
    return launch(queue, gather_rows<T>, out.rows, threads_for_row(out.cols),
                  static_cast<const T*>(table.data), table.rows, out.cols, indexes, first,
                  static_cast<T*>(out.data));
  });
}

}  // namespace

cudaError_t launch_spin(Queue queue, Delay delay) {
  return launch(queue, spin, 1, 1, delay);
}

cudaError_t launch_embed(Queue queue, const Matrix& table, int first_token, const Batch& batch,
                         Tensor out) {
  return launch_gather(queue, {table.data.get(), table.outputs, table.inputs}, batch.tokens,
                       first_token, out);
}

cudaError_t launch_select_rows(Queue queue, Tensor in, const int32_t* rows, Tensor out) {
  return launch_gather(queue, in, rows, 0, out);
}

cudaError_t launch_add_and_norm(Queue queue, Tensor residual, const void* delta, const Norm& norm,
                                Tensor out) {
  return with_element(queue, [&]<typename T> {
    return launch(queue, add_and_norm<T>, out.rows, threads_for_row(out.cols),
                  static_cast<T*>(residual.data), static_cast<const T*>(delta),
                  floats_in(norm.weight), floats_in(norm.bias), norm.epsilon, out.cols,
                  static_cast<T*>(out.data));
  });
}

cudaError_t launch_repeat_bias(Queue queue, const Matrix& weights, Tensor out) {
  return with_element(queue, [&]<typename T> {
    return launch_on_packs<T>(queue, repeat_bias<T>, out, floats_in(weights.bias));
  });
}

cudaError_t launch_activate(Queue queue, Tensor products, const Matrix& weights, Tensor out) {
  return with_element(queue, [&]<typename T> {
    return launch_on_packs<T>(queue, weights.activation == Activation::gelu ? gelu<T> : swiglu<T>,
                              out, static_cast<const T*>(products.data), floats_in(weights.bias));
  });
}

}  // namespace llmbench::engine::cuda
