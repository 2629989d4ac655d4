#include "engine/device/device.h"

#include <iostream>

#include <fmt/core.h>

#include "engine/device/cpu/cpu_device.h"
#include "engine/device/cuda_module.h"

namespace llmbench::engine {
namespace {

// Empty if they can.
std::string why_gpus_cannot_serve(const DeviceOptions& options, int ranks,
                                  const Variables& variables) {
  const GpuCount gpus = count_gpus(options.library_folder, ranks, variables);
  if (gpus.usable == 0) return gpus.why_none;
  if (gpus.usable >= ranks || options.share_gpu) return "";
  return fmt::format(
      "{0} ranks need {0} GPUs, and {1} can be seen; use fewer ranks, or let them share with "
      "--share-gpu (share_gpu in a scenario)",
      ranks, gpus.usable);
}

}  // namespace

std::string choose_device(const DeviceOptions& options, int local_ranks,
                          const Variables& variables) {
  const std::string& kind = options.kind;
  if (kind == "cpu" || (kind == "auto" && !has_nvidia_driver())) return "cpu";
  if (kind != "auto" && kind != "cuda") {
    throw std::runtime_error(fmt::format("unknown device '{}'; use auto, cpu or cuda", kind));
  }
  const std::string cause = why_gpus_cannot_serve(options, local_ranks, variables);
  if (cause.empty()) return "cuda";
  if (kind == "cuda") throw std::runtime_error("cannot use device cuda: " + cause);
  std::cerr << "warning: device auto takes the CPU: " << cause << '\n';
  return "cpu";
}

std::unique_ptr<Device> open_device(const DeviceOptions& options, int local_rank) {
  if (options.kind == "cpu") return open_cpu_device(options);
  return load_cuda_back_end(options.library_folder).open(options, local_rank);
}

}  // namespace llmbench::engine
