#pragma once

#include <vector>

#include "reports/model/report.h"

namespace llmbench::reports {

// What grows with the requests served, the soonest to run out first. A leak on several ranks is one
// finding, and so are a leak and its consequences.
std::vector<Finding> find_leaks(const Evidence& evidence);

}  // namespace llmbench::reports
