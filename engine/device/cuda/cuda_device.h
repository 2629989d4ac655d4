// The CUDA back end is a module, so that llmbench runs where cuBLAS and the driver are absent. It
// exports llmbench_cuda_back_end alone.
#pragma once

#include <memory>
#include <string>

#include "engine/device/device.h"

namespace llmbench::engine {

// A device is opened before it sees a weight, so its owner settles auto. Only f16 holds an f16
// checkpoint exactly, and only bf16 has the range of the others.
inline std::string gpu_dtype(const std::string& asked, WeightType checkpoint) {
  if (asked != "auto") return asked;
  return checkpoint == WeightType::f16 ? "f16" : "bf16";
}

struct CudaBackEnd {
  // How many GPUs there are. Throws the cause if the first `wanted`, or all if there are fewer,
  // cannot be used.
  int (*count_gpus)(int wanted);
  std::unique_ptr<Device> (*open)(const DeviceOptions& options, int local_rank);
};

extern "C" [[gnu::visibility("default")]] const CudaBackEnd llmbench_cuda_back_end;

}  // namespace llmbench::engine
