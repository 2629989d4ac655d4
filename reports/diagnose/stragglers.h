#pragma once

#include <optional>
#include <string>

#include "reports/diagnose/calls.h"

namespace llmbench::reports {

// A rank that the others wait for again and again, and that always arrives.
struct Straggler {
  int rank;
  double share_of_time;  // that all the others spent waiting for it alone
};

// Judged on each rank's last `window_ns` of calls. Only durations are compared, never clocks.
std::optional<Straggler> find_straggler(const Evidence& evidence, const CallIndex& index,
                                        int64_t window_ns = INT64_MAX);

std::string describe(const Straggler& straggler);

}  // namespace llmbench::reports
