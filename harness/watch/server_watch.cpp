#include "harness/watch/server_watch.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <utility>

#include <spdlog/spdlog.h>

#include "harness/monitor/background_thread.h"
#include "harness/monitor/pace.h"
#include "harness/monitor/server_metrics.h"
#include "harness/probe/clocks.h"
#include "harness/watch/metrics_page.h"
#include "harness/watch/server_progress.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr int polls_per_limit = 12;
constexpr nanoseconds shortest_period = 100ms;
constexpr nanoseconds longest_period = 5s;
constexpr nanoseconds hurried_period = 200ms;
constexpr nanoseconds time_to_hurry = 1min;
constexpr nanoseconds tick = 250ms;
constexpr nanoseconds shortest_timeout = 5s;
constexpr nanoseconds rest_per_byte = 500ns;  // so that a huge page is read less often

}  // namespace

class ServerWatch::Poller {
 public:
  Poller(const std::string& url, nanoseconds limit)
      : page_(url),
        limit_(limit),
        period_(std::clamp(limit / polls_per_limit, shortest_period, longest_period)) {}

  ~Poller() {
    change([&] { stopping_ = true; });
    if (thread_.joinable()) thread_.join();
  }

  void start(ResourceSampler& sampler) {
    thread_ = start_background_thread([this, &sampler] {
      while (await_turn()) poll(sampler);
    });
  }

  void hurry() {
    change([&] {
      hurry_until_ns_ = now_ns() + time_to_hurry.count();
      due_ns_ = reading_due_ns_ = 0;
    });
  }

  std::optional<reports::ServerStall> stall(nanoseconds limit, bool ranks_advance) const {
    const std::scoped_lock lock(mutex_);
    return progress_.stall(limit, ranks_advance);
  }

  std::optional<uint64_t> advances() const {
    const std::scoped_lock lock(mutex_);
    return progress_.has_answered() ? std::optional(progress_.advances()) : std::nullopt;
  }

  std::vector<reports::ServerReading> take_readings() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(readings_, {});
  }

 private:
  void change(const auto& work) {
    const std::scoped_lock lock(mutex_);
    work();
    changed_.notify_one();
  }

  // False when it is time to stop.
  bool await_turn() {
    std::unique_lock lock(mutex_);
    for (progress_.pass_time(now_ns()); !stopping_ && now_ns() < due_ns_;
         progress_.pass_time(now_ns())) {
      changed_.wait_for(lock, std::min(tick, nanoseconds(due_ns_ - now_ns())));
    }
    progress_.asked();
    return !stopping_;
  }

  void poll(ResourceSampler& sampler) {
    // A second try fits within the limit.
    const MetricsPage::Reply reply = page_.fetch(std::max(limit_ / 2, shortest_timeout), [this] {
      const std::scoped_lock lock(mutex_);
      progress_.pass_time(now_ns());
      return !stopping_;
    });
    const auto engines = parse_engines(reply.lines);
    const auto reading = parse_server_reading(reply.lines, now_ns());
    sampler.record_kv_usage(reply.lines);

    std::unique_lock lock(mutex_);
    if (stopping_) return;
    progress_.pass_time(now_ns());
    reply.error.empty() ? progress_.answered(engines) : progress_.failed(reply.error);
    if (reading) keep(*reading);
    schedule(static_cast<int64_t>(reply.bytes));
    const std::string warning =
        progress_.has_answered() ? warn_of_contents(reply) : warn_of_silence(reply);
    lock.unlock();
    if (!warning.empty()) spdlog::warn("{} {}", page_.name(), warning);
  }

  void keep(const reports::ServerReading& reading) {
    if (reading.time_ns < reading_due_ns_) return;
    readings_.push_back(reading);
    reading_due_ns_ = reading.time_ns + Pace::period_at(reading.time_ns - started_ns_);
  }

  void schedule(int64_t page_bytes) {
    const nanoseconds affordable = std::min(rest_per_byte * page_bytes, limit_ / 6);
    const nanoseconds period = now_ns() < hurry_until_ns_ ? std::min(period_, hurried_period)
                                                          : std::max(period_, affordable);
    due_ns_ = now_ns() + period.count();
  }

  // A model may load for minutes, but waiting does not mend a wrong path or a missing password.
  std::string warn_of_silence(const MetricsPage::Reply& reply) {
    const bool is_refused = reply.status > 0 && reply.status < 500;
    const nanoseconds silence(progress_.silence_ns());
    const bool is_long = is_refused ? silence >= limit_ : silence / 5 >= limit_ && silence >= 10s;
    if (!is_long || std::exchange(warned_of_silence_, true)) return "";
    return fmt::format("has not answered yet ({}); until it does, --metrics sees no stall",
                       reply.error);
  }

  // Some servers list a counter only once they have warmed up.
  std::string warn_of_contents(const MetricsPage::Reply& reply) {
    if (!reply.error.empty()) return "";
    bare_pages_ = progress_.has_counters() ? 0 : bare_pages_ + 1;
    if (bare_pages_ < polls_per_limit || std::exchange(warned_of_contents_, true)) return "";
    return fmt::format(
        "{}, so --metrics can see only whether it answers",
        reply.is_too_large
            ? "is too large to read"
            : "has none of the known counters of vLLM, SGLang, TGI, Triton or llama.cpp so far");
  }

  MetricsPage page_;
  const nanoseconds limit_;
  const nanoseconds period_;
  const int64_t started_ns_ = now_ns();
  int64_t bare_pages_ = 0;  // in a row
  bool warned_of_silence_ = false;
  bool warned_of_contents_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  ServerProgress progress_;
  std::vector<reports::ServerReading> readings_;
  int64_t due_ns_ = 0;
  int64_t reading_due_ns_ = 0;
  int64_t hurry_until_ns_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

ServerWatch::ServerWatch(const std::string& url, nanoseconds stall) {
  try {
    poller_ = std::make_unique<Poller>(url, stall);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("--metrics: {}", error.what()));
  }
}

ServerWatch::~ServerWatch() = default;

void ServerWatch::start(ResourceSampler& sampler) {
  poller_->start(sampler);
}

void ServerWatch::hurry() {
  poller_->hurry();
}

std::optional<reports::ServerStall> ServerWatch::stall(nanoseconds limit,
                                                       bool ranks_advance) const {
  return poller_->stall(limit, ranks_advance);
}

std::optional<uint64_t> ServerWatch::advances() const {
  return poller_->advances();
}

std::vector<reports::ServerReading> ServerWatch::take_readings() {
  return poller_->take_readings();
}

}  // namespace llmbench::harness
