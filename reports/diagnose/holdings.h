// What a rank has taken from NCCL and not given back, as its calls show.
#pragma once

#include <cstdint>
#include <vector>

#include "reports/model/evidence.h"

namespace llmbench::reports {

struct Holdings {
  // Counted from the rank's oldest call in the trace. Empty if it took none.
  std::vector<Reading> readings;
  // The latest call from the site that has most outstanding, of those made since the given time.
  const Call* chief_allocation = nullptr;
};

// `resource` is communicators or gpu_memory.
Holdings holdings_of(const Evidence& evidence, const Rank& rank, Resource resource,
                     int64_t since_ns);

}  // namespace llmbench::reports
