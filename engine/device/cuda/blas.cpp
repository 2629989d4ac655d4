#include "engine/device/cuda/blas.h"

#include <utility>

#include "engine/device/cuda/check.h"

namespace llmbench::engine::cuda {

Blas::Blas(Queue queue, Buffer workspace)
    : type_(queue.element == Element::f16 ? CUDA_R_16F : CUDA_R_16BF),
      workspace_(std::move(workspace)) {
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "cublasCreate");
  handle_.reset(handle, [](cublasHandle_t unwanted) {
    warn_if_failed(cublasDestroy(unwanted), "cublasDestroy");
  });
  // In this order, since setting the stream resets the workspace.
  check(cublasSetStream(handle, queue.stream), "cublasSetStream");
  check(cublasSetWorkspace(handle, workspace_.get(), workspace_bytes), "cublasSetWorkspace");
  check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "cublasSetMathMode");
}

// cuBLAS is column-major, so it sees each of our matrices transposed, and is asked for
// transpose(out) = weights * transpose(in).
void Blas::gemm(Tensor in, const Matrix& weights, float beta, Tensor out) {
  const float one = 1;
  check(cublasGemmEx(handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, weights.outputs, in.rows,
                     weights.inputs, &one, weights.data.get(), type_, weights.inputs, in.data,
                     type_, in.cols, &beta, out.data, type_, out.cols, CUBLAS_COMPUTE_32F,
                     CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
}

}  // namespace llmbench::engine::cuda
