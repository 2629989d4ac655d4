#pragma once

#include <optional>

#include "reports/diagnose/waits.h"

namespace llmbench::reports {

// The rank that crashed, raised or was killed first, or else the server process that did.
std::optional<Finding> find_death(const Evidence& evidence, const WaitGraph& graph);

}  // namespace llmbench::reports
