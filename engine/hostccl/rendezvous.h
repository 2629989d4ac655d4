#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/hostccl/descriptor.h"

namespace llmbench::hostccl {

// Gives all the ranks that share `id` the same unnamed, zeroed file of `bytes` in /dev/shm.
// Rank 0 makes it, and hands it out over an abstract Unix socket once everyone has connected.
Descriptor meet(uint64_t id, int size, int rank, size_t bytes);

}  // namespace llmbench::hostccl
