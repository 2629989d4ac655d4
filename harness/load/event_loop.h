#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "harness/probe/clocks.h"

namespace llmbench::harness {

// One thread's timers and sockets. It calls epoll itself because Asio, when it leaves the reading
// to its caller, re-arms the socket with a further system call for every event.
class EventLoop {
 public:
  class Watcher {
   public:
    // `events` are epoll's. What they announce may have been taken by read_ahead() since.
    virtual void on_ready(uint32_t events) = 0;
    // Puts aside what can be read, and runs none of its owner's callbacks.
    virtual void read_ahead() {}

   protected:
    ~Watcher() = default;
  };

  EventLoop();
  ~EventLoop();

  // Runs callbacks until `done()`, which is asked after each, or until nothing is left to wait for.
  // Their exceptions come out of here.
  void run_until(const std::function<bool()>& done);

  // The only member that another thread may call.
  void post(std::function<void()> callback);
  void at(int64_t time_ns, std::function<void()> callback);
  void every(std::chrono::nanoseconds period, const std::function<void()>& callback);
  // For the first of the signals to arrive. Later ones are swallowed while the loop lives. Only one
  // loop at a time may ask.
  void on_signal(const std::vector<int>& signals, std::function<void()> callback);

  // Starts to watch a descriptor, or changes how. Level-triggered.
  void watch(int fd, uint32_t events, Watcher& watcher);
  // Must come before the descriptor is closed.
  void forget(int fd);
  // For callbacks that may run long. The kernel keeps one time for all that waits in a socket, so
  // each piece has to be taken out before the next arrives. Costs nothing if that was just done.
  void read_ahead();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace llmbench::harness
