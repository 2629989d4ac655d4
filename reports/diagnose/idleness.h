// Waiting is not always hanging: workers wait for their next step, and fast ranks for slow ones.
#pragma once

#include "reports/diagnose/waits.h"

namespace llmbench::reports {

// Whether it is a worker's wait for its root to hand out the next step.
bool awaits_orders(const Evidence& evidence, const CallIndex& index, const Wait& wait);

// Whether all waits are of that kind.
bool is_idle(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph);

// The ranks at which the waits end, but for roots that only their idle workers wait for.
std::vector<int> ranks_holding_up(const Evidence& evidence, const CallIndex& index,
                                  const WaitGraph& graph);

}  // namespace llmbench::reports
