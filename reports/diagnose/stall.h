#pragma once

#include <optional>

#include "reports/diagnose/waits.h"

namespace llmbench::reports {

// Whether the only waits are those of workers for their root to hand out the next step.
bool is_idle(const Evidence& evidence, const WaitGraph& graph);

// Why a job that made no progress made none, given that its ranks agree and live. Empty if it is
// merely idle.
std::optional<Finding> explain_stall(const Evidence& evidence, const CallIndex& index,
                                     const WaitGraph& graph);

}  // namespace llmbench::reports
