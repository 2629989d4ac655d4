#pragma once

#include <algorithm>
#include <cstdint>

namespace llmbench::harness {

// When to repeat a measurement: often at first, since a run may be over in half a second, then at a
// fixed fraction of its age, so that weeks take a few thousand. It also keeps to a share of a core.
class Pace {
 public:
  Pace(int64_t shortest_period_ns, double share_of_a_core)
      : shortest_period_ns_(shortest_period_ns), share_(share_of_a_core) {}

  static int64_t period_at(int64_t age_ns) { return age_ns / 200; }

  int64_t due_ns() const { return due_ns_; }

  void restart(int64_t time_ns) {
    started_ns_ = paid_until_ns_ = time_ns;
    due_ns_ = time_ns + shortest_period_ns_;
  }

  void hurry() { due_ns_ = 0; }

  void measured(int64_t time_ns, int64_t cpu_ns) {
    paid_until_ns_ = std::max(paid_until_ns_, time_ns) +
                     static_cast<int64_t>(static_cast<double>(cpu_ns) / share_);
    const int64_t period_ns = std::max(shortest_period_ns_, period_at(time_ns - started_ns_));
    due_ns_ = std::max(time_ns + period_ns, paid_until_ns_ - credit_ns);
  }

 private:
  // It may spend this much of its future share in advance.
  static constexpr int64_t credit_ns = 1'000'000'000;

  int64_t shortest_period_ns_;
  double share_;
  int64_t started_ns_ = 0;
  int64_t paid_until_ns_ = 0;
  int64_t due_ns_ = 0;
};

}  // namespace llmbench::harness
