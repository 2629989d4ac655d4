#include "harness/load/event_loop.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace llmbench::harness {

namespace asio = boost::asio;
using boost::system::error_code;

struct EventLoop::Parts {
  asio::io_context io{1};
  asio::signal_set signals{io};
};

EventLoop::EventLoop() : parts_(std::make_unique<Parts>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run_until(const std::function<bool()>& done) {
  parts_->io.restart();
  while (!done() && parts_->io.run_one() > 0) {
  }
}

void EventLoop::post(std::function<void()> callback) {
  asio::post(parts_->io, std::move(callback));
}

void EventLoop::at(int64_t time_ns, std::function<void()> callback) {
  auto timer = std::make_shared<asio::steady_timer>(
      parts_->io, std::chrono::steady_clock::time_point(std::chrono::nanoseconds(time_ns)));
  timer->async_wait([timer, callback = std::move(callback)](error_code) { callback(); });
}

void EventLoop::every(std::chrono::nanoseconds period, const std::function<void()>& callback) {
  at(now_ns() + period.count(), [=, this] {
    every(period, callback);
    callback();
  });
}

void EventLoop::on_signal(const std::vector<int>& signals, std::function<void()> callback) {
  for (const int signal : signals) parts_->signals.add(signal);
  parts_->signals.async_wait([callback = std::move(callback)](error_code error, int) {
    if (!error) callback();
  });
}

asio::io_context& EventLoop::context() {
  return parts_->io;
}

}  // namespace llmbench::harness
