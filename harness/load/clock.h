#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "harness/load/event_loop.h"
#include "harness/probe/clocks.h"

namespace llmbench::harness {

// All that scheduling knows of the world, so that it can run in simulated time.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual int64_t now_ns() const = 0;
  virtual int64_t thread_cpu_ns() const = 0;
  // Never from inside this call. Even if the time is past, sockets are looked at first.
  virtual void at(int64_t time_ns, std::function<void()> callback) = 0;
};

class LoopClock : public Clock {
 public:
  explicit LoopClock(EventLoop& loop) : loop_(loop) {}

  int64_t now_ns() const override { return harness::now_ns(); }
  int64_t thread_cpu_ns() const override { return harness::thread_cpu_ns(); }
  void at(int64_t time_ns, std::function<void()> callback) override {
    loop_.at(time_ns, std::move(callback));
  }

 private:
  EventLoop& loop_;
};

}  // namespace llmbench::harness
