#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace boost::asio {
class io_context;  // NOLINT(*-naming)
}

namespace llmbench::harness {

// CLOCK_MONOTONIC, the clock of every time in a run folder.
inline int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// One thread's timers and sockets. Its header keeps Asio out of other files.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // Runs callbacks until `done()`, which is asked after each. Their exceptions come out of here.
  void run_until(const std::function<bool()>& done);

  // The only member that another thread may call.
  void post(std::function<void()> callback);
  void at(int64_t time_ns, std::function<void()> callback);
  void every(std::chrono::nanoseconds period, const std::function<void()>& callback);
  // For the first of the signals to arrive. Later ones are swallowed while the loop lives.
  void on_signal(const std::vector<int>& signals, std::function<void()> callback);

  boost::asio::io_context& context();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace llmbench::harness
