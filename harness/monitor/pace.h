#pragma once

#include <algorithm>
#include <cstdint>

namespace llmbench::harness {

// When to repeat a measurement: often at first, since a run may be over in half a second, then at a
// fixed fraction of its age, so that weeks take a few thousand. It also keeps to a share of a core.
class Pace {
 public:
  // It takes up to `early_share` while `share` would give too few measurements to fit a line to.
  Pace(int64_t shortest_period_ns, double share, double early_share = 0.1)
      : shortest_period_ns_(shortest_period_ns), share_(share), early_share_(early_share) {}

  static int64_t period_at(int64_t age_ns) { return age_ns / 200; }

  int64_t due_ns() const { return due_ns_; }

  void restart(int64_t time_ns) {
    started_ns_ = time_ns;
    due_ns_ = time_ns + shortest_period_ns_;
  }

  void hurry() { due_ns_ = 0; }

  void measured(int64_t time_ns, int64_t cpu_ns) {
    const int64_t age_ns = time_ns - started_ns_;
    const auto at_share = [&](double share) {
      return static_cast<int64_t>(static_cast<double>(cpu_ns) / share);
    };
    const int64_t affordable_ns = std::clamp(age_ns / 16, at_share(early_share_), at_share(share_));
    due_ns_ = time_ns + std::max({shortest_period_ns_, period_at(age_ns), affordable_ns});
  }

 private:
  int64_t shortest_period_ns_;
  double share_;
  double early_share_;
  int64_t started_ns_ = 0;
  int64_t due_ns_ = 0;
};

}  // namespace llmbench::harness
