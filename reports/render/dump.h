#pragma once

#include <ostream>

#include "reports/readers/trace_set.h"

namespace llmbench::reports {

enum class DumpFormat { text, json_lines };

// Every record, rank by rank and oldest first, a line each.
void dump_records(const TraceSet& traces, DumpFormat format, std::ostream& out);

}  // namespace llmbench::reports
