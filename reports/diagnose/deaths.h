#pragma once

#include <optional>

#include "reports/diagnose/waits.h"

namespace llmbench::reports {

// The rank that crashed, raised or was killed first, or else the server process that did. If it
// only gave up waiting, the finding is about what it waited for.
std::optional<Finding> find_death(const Evidence& evidence, const CallIndex& index,
                                  const WaitGraph& graph);

}  // namespace llmbench::reports
