#pragma once

#include <cublas_v2.h>

#include <memory>

#include "engine/device/cuda/kernels.h"

namespace llmbench::engine::cuda {

// Matrix products by cuBLAS, summed in f32.
class Blas {
 public:
  // What cuBLAS asks for on Hopper. Given it, it allocates nothing, in a graph or out of one.
  static constexpr size_t workspace_bytes = size_t{32} << 20;

  Blas(Queue queue, Buffer workspace);

  // out = in * transpose(weights). Neither of these looks at the bias.
  void multiply(Tensor in, const Matrix& weights, Tensor out) { gemm(in, weights, 0, out); }
  // out += the same, rounded only after the addition.
  void multiply_and_add(Tensor in, const Matrix& weights, Tensor out) { gemm(in, weights, 1, out); }

 private:
  void gemm(Tensor in, const Matrix& weights, float beta, Tensor out);

  cudaDataType_t type_;
  std::shared_ptr<cublasContext> handle_;
  Buffer workspace_;
};

}  // namespace llmbench::engine::cuda
