#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>

namespace llmbench::hostccl {

// Where a rank sleeps until a peer has done something for it. Lives in shared memory.
class alignas(64) Doorbell {
 public:
  // Call after the change that a waiter looks for.
  void ring() {
    rings_.fetch_add(1);
    if (sleepers_.load() > 0) syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX);
  }

  // Waits until `ready()`. A peer is usually microseconds away, so it first polls, yielding the
  // core in case that peer needs it; then it sleeps, so that an idle rank costs nothing.
  // `recheck` bounds each sleep, for a condition that other doorbells announce too.
  template <typename Ready>
  void wait(Ready ready, const timespec* recheck = nullptr) {
    if (ready()) return;
    const auto give_up = std::chrono::steady_clock::now() + polling_time;
    do {
      sched_yield();
      if (ready()) return;
    } while (std::chrono::steady_clock::now() < give_up);

    sleepers_.fetch_add(1);
    while (true) {
      const uint32_t seen = rings_.load();
      if (ready()) break;
      syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, recheck);
    }
    sleepers_.fetch_sub(1);
  }

 private:
  static constexpr std::chrono::microseconds polling_time{100};

  std::atomic<uint32_t> rings_;
  std::atomic<uint32_t> sleepers_;
};

}  // namespace llmbench::hostccl
