#pragma once

#include <optional>

#include "reports/model/report.h"

namespace llmbench::reports {

// A crash or a failed call of the kind that a full /dev/shm causes, while it was full.
std::optional<Finding> find_shm_exhaustion(const Evidence& evidence);

}  // namespace llmbench::reports
