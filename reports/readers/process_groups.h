// Where the process groups of torch.distributed differ from NCCL's communicators.
#pragma once

#include "reports/model/evidence.h"
#include "reports/readers/trace_set.h"

namespace llmbench::reports {

// A subgroup lists its ranks, so one that has not created it yet is a member with no calls.
void add_members_yet_to_join(const TraceSet& traces, Evidence& evidence);

// Leaves in signatures only what the ranks must agree on.
void drop_legal_differences(Evidence& evidence);

}  // namespace llmbench::reports
