#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace llmbench::harness {

// Measures how long a counter has stood still while progress was expected. Time that the watcher
// itself spent suspended, as by Ctrl-Z, is left out: it could not have seen progress then.
class Watchdog {
 public:
  void observe(uint64_t progress, int64_t time_ns, bool expected = true) {
    constexpr int64_t longest_look_ns = 500'000'000;
    if (last_time_ns_ == 0 || progress != last_progress_) {
      quiet_ns_ = 0;
    } else if (expected) {
      quiet_ns_ += std::min(time_ns - last_time_ns_, longest_look_ns);
    }
    last_progress_ = progress;
    last_time_ns_ = time_ns;
  }

  std::chrono::nanoseconds quiet() const { return std::chrono::nanoseconds(quiet_ns_); }

 private:
  uint64_t last_progress_ = 0;
  int64_t last_time_ns_ = 0;
  int64_t quiet_ns_ = 0;
};

}  // namespace llmbench::harness
