#pragma once

#include <string>
#include <vector>

#include "reports/diagnose/waits.h"

namespace llmbench::reports {

// What the reader should know, whatever the verdict.
std::vector<std::string> list_remarks(const Evidence& evidence, const CallIndex& index);

// Why finding no fault would not show that the job was healthy, or its figures sound.
std::vector<std::string> list_doubts(const Evidence& evidence, const Report& report,
                                     const CallIndex& index, const WaitGraph& graph);

}  // namespace llmbench::reports
