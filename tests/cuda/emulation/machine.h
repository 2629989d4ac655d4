// The tests' controls over the doubles of CUDA, cuBLAS and NCCL.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace llmbench::emulation {

struct Machine {
  bool driver_is_recent = true;
  int gpus = 3;
  size_t gpu_bytes = size_t{1} << 30;
  int compute_capability = 90;
};

// Also clears the errors that kernels have left, and the calling thread's activity.
void install(const Machine& wanted);

// How many allocations, streams and graphs have not been given back.
size_t live_resources();

// How many times kernels have called __nanosleep.
size_t kernel_naps();

// What one thread has asked of the doubles. A test may reset or change its own thread's.
struct Activity {
  std::vector<std::string> calls;
  int allocations = 0;
  // The times that the host waited, by asking to or otherwise, for work that it had not yet
  // awaited.
  int synchronisations = 0;
  // The index in `calls` of one that is to fail. Calls that give something back are not listed.
  size_t failing_call = -1;
};

Activity& activity();

}  // namespace llmbench::emulation
