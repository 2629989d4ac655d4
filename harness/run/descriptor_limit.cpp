#include "harness/run/descriptor_limit.h"

#include <sys/resource.h>

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "harness/load/arrivals.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

constexpr int64_t reserve = 64;

rlimit descriptor_limit() {
  rlimit limit{INT32_MAX, INT32_MAX};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}

}  // namespace

void check_descriptor_limit(const Scenario& scenario) {
  const rlim_t limit = descriptor_limit().rlim_max;
  for (const Stage& stage : scenario.stages) {
    int64_t users = most_users(stage);
    if (users > 0 && stage.search) users = static_cast<int64_t>(stage.search->max);
    const rlim_t needed =
        std::clamp<int64_t>(users, 1, stage.requests.value_or(INT64_MAX)) + reserve;
    if (needed <= limit) continue;
    throw std::runtime_error(
        fmt::format("{} need {} descriptors, and the hard limit is {}; raise it with `ulimit -n`",
                    users > 0 ? reports::counted(users, "user") : "requests", needed, limit));
  }
}

void check_descriptors_to_supervise() {
  const rlim_t limit = descriptor_limit().rlim_cur;
  if (limit >= reserve) return;
  throw std::runtime_error(
      fmt::format("trace needs {} descriptors, and the limit is {}; raise it with `ulimit -n`",
                  reserve, limit));
}

void raise_descriptor_limit() {
  rlimit limit = descriptor_limit();
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int64_t most_requests_in_flight() {
  return static_cast<int64_t>(std::min<rlim_t>(descriptor_limit().rlim_cur, INT32_MAX)) - reserve;
}

}  // namespace llmbench::harness
