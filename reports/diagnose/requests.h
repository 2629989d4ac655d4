#pragma once

#include "reports/diagnose/calls.h"

namespace llmbench::reports {

// Adds the requests that were in flight at the fault, and what sets them apart from those that had
// succeeded.
void add_requests(Finding& finding, const Evidence& evidence, const CallIndex& index);

}  // namespace llmbench::reports
