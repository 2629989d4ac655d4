#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace llmbench::harness {

// Measures how long a counter has stood still. Time that the watcher itself spent suspended, as by
// Ctrl-Z, is left out: it could not have seen progress then.
class Watchdog {
 public:
  std::chrono::nanoseconds observe(uint64_t progress, int64_t time_ns) {
    constexpr int64_t longest_look_ns = 500'000'000;
    const bool still = last_time_ns_ != 0 && progress == last_progress_;
    quiet_ns_ = still ? quiet_ns_ + std::min(time_ns - last_time_ns_, longest_look_ns) : 0;
    last_progress_ = progress;
    last_time_ns_ = time_ns;
    return std::chrono::nanoseconds(quiet_ns_);
  }

 private:
  uint64_t last_progress_ = 0;
  int64_t last_time_ns_ = 0;
  int64_t quiet_ns_ = 0;
};

}  // namespace llmbench::harness
