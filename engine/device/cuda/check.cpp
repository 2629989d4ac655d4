#include "engine/device/cuda/check.h"

#include <iostream>
#include <stdexcept>

#include <fmt/core.h>

#include "engine/device/out_of_memory.h"

namespace llmbench::engine::cuda {
namespace {

std::string describe(cudaError_t result, std::string_view what) {
  return fmt::format("{} failed with {}: {}", what, cudaGetErrorName(result),
                     cudaGetErrorString(result));
}

std::string describe(cublasStatus_t result, std::string_view what) {
  return fmt::format("{} failed: {}", what, cublasGetStatusString(result));
}

void warn(std::string_view what, const char* error) {
  std::cerr << "warning: " << what << " failed with " << error << '\n';
}

}  // namespace

void check(cudaError_t result, std::string_view what) {
  if (result == cudaErrorMemoryAllocation) throw OutOfDeviceMemory(describe(result, what));
  if (result != cudaSuccess) throw std::runtime_error(describe(result, what));
}

void check(cublasStatus_t result, std::string_view what) {
  if (result == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfDeviceMemory(describe(result, what));
  if (result != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(describe(result, what));
}

void warn_if_failed(cudaError_t result, std::string_view what) noexcept {
  if (result != cudaSuccess) warn(what, cudaGetErrorName(result));
}

void warn_if_failed(cublasStatus_t result, std::string_view what) noexcept {
  if (result != CUBLAS_STATUS_SUCCESS) warn(what, cublasGetStatusString(result));
}

}  // namespace llmbench::engine::cuda
