#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace llmbench::harness {

// CLOCK_MONOTONIC, the clock of every time in a run folder.
inline int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline int64_t thread_cpu_ns() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace llmbench::harness
