#pragma once

#include <string>
#include <vector>

#include "reports/model/evidence.h"

namespace llmbench::reports {

// Notes on communication that the tracer cannot see, with the way to make it visible.
std::vector<std::string> describe_bypasses(const Evidence& evidence);

}  // namespace llmbench::reports
