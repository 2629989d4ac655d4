// Is this machine fit to run a job?
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "harness/doctor/check.h"

namespace llmbench::harness {

struct Examination {
  int ranks = 2;
  std::filesystem::path root = "/";  // of /dev, /proc and /sys
  std::string nccl_file = "libnccl.so.2";
  // Runs one between `ranks` processes, and returns the device's description or throws.
  std::function<std::string()> all_reduce;
  bool all_reduce_uses_gpus = false;
};

// It forks, so call it before any thread has started.
std::vector<Check> examine_machine(const Examination& examination);

Check judge_shared_memory(uint64_t capacity_bytes, uint64_t free_bytes, int ranks, bool has_gpus);

}  // namespace llmbench::harness
