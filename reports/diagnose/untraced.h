#pragma once

#include <optional>

#include "reports/model/report.h"

namespace llmbench::reports {

// For calls that were not recorded, because the job is not traced or its engine has an all-reduce
// of its own: some ranks' stacks stand still inside a collective, and others are stuck outside any.
std::optional<Finding> find_missing_rank_by_stacks(const Evidence& evidence);

}  // namespace llmbench::reports
