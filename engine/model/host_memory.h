// Linux hands out memory that it does not have, and kills the process that then uses it. So whether
// a model fits is asked before it is loaded.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "engine/model/checkpoint/config.h"

namespace llmbench::engine {

struct AvailableMemory {
  // The least that the machine and this process's cgroups leave, with cached files counted as free.
  // `root` is where /proc and /sys are.
  static AvailableMemory measure(const std::filesystem::path& root = "/");

  size_t bytes;       // SIZE_MAX if nothing says
  std::string limit;  // what sets it
};

// Throws std::runtime_error, with both sizes, unless the weights of `local_ranks` of the `ranks`
// fit in the memory of the CPU, with their shares of `kv_blocks`.
void require_host_memory(const ModelConfig& config, int ranks, int local_ranks, int kv_blocks,
                         const AvailableMemory& available = AvailableMemory::measure());

}  // namespace llmbench::engine
