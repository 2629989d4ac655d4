#pragma once

#include <optional>

#include "reports/diagnose/waits.h"

namespace llmbench::reports {

// Why the ranks wait, given that they agree.
Finding explain_waits(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph);

// If a job that has made no visible progress is merely slow, a sentence that says how.
std::optional<std::string> excuse_stall(const Evidence& evidence, const CallIndex& index,
                                        const WaitGraph& graph);

// Why a job that made no progress made none, given that its ranks agree and live. Empty if it is
// merely idle or slow.
std::optional<Finding> explain_stall(const Evidence& evidence, const CallIndex& index,
                                     const WaitGraph& graph);

}  // namespace llmbench::reports
