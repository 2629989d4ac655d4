#pragma once

#include <memory>

#include "engine/device/device.h"

namespace llmbench::engine {

// A pool of threads, with f32 activations and hostccl for collectives.
std::unique_ptr<Device> open_cpu_device(const DeviceOptions& options);

}  // namespace llmbench::engine
