#pragma once

#include "reports/model/evidence.h"
#include "reports/model/report.h"

namespace llmbench::reports {

// A pure function: no files, no clock, and nothing about what was planted.
Report diagnose(const Evidence& evidence);

}  // namespace llmbench::reports
