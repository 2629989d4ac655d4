// Findings from what a log or the platform states outright.
#pragma once

#include <optional>

#include "reports/model/report.h"

namespace llmbench::reports {

// What to set, so that the next hang names its culprit.
constexpr const char* capture_advice =
    "start the job on each machine with `llmbench trace -- COMMAND`; or, with NCCL, set "
    "TORCH_NCCL_TRACE_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1 "
    "TORCH_NCCL_DEBUG_INFO_TEMP_FILE=/a/folder/that/lasts/rank_ and analyze that folder with every "
    "machine's log.";

// Null if there is none.
const Incident* first_incident(const Evidence& evidence, Incident::Kind kind);

// The finding that the incidents of that kind amount to. Empty if there are none.
std::optional<Finding> find_incident(const Evidence& evidence, Incident::Kind kind);

// Ranks that died of SIGBUS, as they do on a /dev/shm that was promised to them and is full.
std::optional<Finding> find_bus_errors(const Evidence& evidence);

// Names the ranks that `by_waits` found absent, where the incident behind `finding` names none.
void adopt_culprits(Finding& finding, const std::optional<Finding>& by_waits);

}  // namespace llmbench::reports
