#pragma once

#include <array>
#include <cstdint>

#include "engine/abi/nccl_profiler.h"
#include "engine/hostccl/call.h"

namespace llmbench::hostccl {

// Drives the plugin that NCCL_PROFILER_PLUGIN names, for one communicator, with the events that
// NCCL gives and in its order. Each step takes the handle that the one before returned.
class Profiler {
 public:
  Profiler(uint64_t comm_hash, int size, int rank);
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  void* called(const Call& call) const;
  void* enqueued(const Call& call, void* api_event);
  void* started(void* task_event) const;
  void finished(void* kernel_event) const;

 private:
  bool wants(uint64_t events) const { return (mask_ & events) != 0; }
  void* instant(abi::ProfilerEvent& event) const;

  const abi::Profiler* plugin_;
  void* context_ = nullptr;
  uint64_t mask_ = 0;
  int rank_;
  std::array<uint64_t, function_count> next_seq_{};
};

}  // namespace llmbench::hostccl
