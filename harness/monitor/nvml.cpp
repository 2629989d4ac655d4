#include "harness/monitor/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>
#include <string>

#include "harness/probe/clocks.h"

namespace llmbench::harness {
namespace {

using nvml::Result;

template <typename Function>
void look_up(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  if (function == nullptr) throw std::runtime_error(std::string("it is too old to have ") + symbol);
}

bool answered(Nvml::Gpu& gpu, Result result) {
  gpu.is_lost |= result == Result::gpu_is_lost;
  return result == Result::success;
}

int to_watts(unsigned milliwatts) {
  return static_cast<int>(milliwatts / 1000);
}

}  // namespace

// It is never shut down or unloaded, since that can block too.
Nvml::Nvml() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return;
#define LLMBENCH_LOOK_UP(name, symbol, type) look_up(library, #symbol, call_.name);
  LLMBENCH_NVML_FUNCTIONS(LLMBENCH_LOOK_UP)
#undef LLMBENCH_LOOK_UP

  unsigned count = 0;
  Result result = call_.init();
  if (result == Result::driver_not_loaded) return;
  if (result == Result::success) result = call_.count(&count);
  if (result != Result::success) throw std::runtime_error(call_.error_text(result));

  for (unsigned index = 0; index < count; ++index) {
    Gpu gpu{static_cast<int>(index)};
    // A container is refused those that are not its own.
    if (answered(gpu, call_.device(index, &gpu.handle))) {
      unsigned number = 0;
      if (answered(gpu, call_.minor_number(gpu.handle, &number))) gpu.minor_number = number;
      if (answered(gpu, call_.milliwatt_limit(gpu.handle, &number)))
        gpu.limit_watts = to_watts(number);
    } else if (!gpu.is_lost) {
      continue;
    }
    gpus_.push_back(gpu);
  }
}

std::optional<reports::GpuLoad> Nvml::load(Gpu& gpu) const {
  nvml::Utilization busy{};
  unsigned milliwatts = 0;
  if (gpu.is_lost || !answered(gpu, call_.utilization(gpu.handle, &busy)) ||
      !answered(gpu, call_.milliwatts(gpu.handle, &milliwatts))) {
    return std::nullopt;
  }
  return {
      {now_ns(), static_cast<int>(busy.gpu), static_cast<int>(busy.memory), to_watts(milliwatts)}};
}

std::optional<GpuMemory> Nvml::memory(Gpu& gpu) const {
  nvml::Memory whole{};
  if (gpu.is_lost || !answered(gpu, call_.memory(gpu.handle, &whole))) return std::nullopt;
  // Not whole.used, which nvml.h says may count what is reserved.
  GpuMemory memory{whole.total - std::min(whole.total, whole.reserved + whole.free), whole.free};
  std::array<nvml::ProcessInfo, 256> listed{};
  unsigned count = listed.size();
  if (!answered(gpu, call_.processes(gpu.handle, &count, listed.data()))) return memory;
  for (const nvml::ProcessInfo& process :
       std::span(listed).first(std::min<size_t>(count, listed.size()))) {
    std::optional<uint64_t>& bytes = memory.processes[static_cast<int>(process.pid)];
    if (process.used_bytes != nvml::not_available) bytes = bytes.value_or(0) + process.used_bytes;
  }
  return memory;
}

}  // namespace llmbench::harness
