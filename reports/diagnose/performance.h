#pragma once

#include <span>
#include <vector>

#include "reports/model/report.h"

namespace llmbench::reports {

// Percentiles interpolate linearly between ranks, as NumPy's do by default.
Distribution summarize(std::vector<double> samples);

// One result for each stage that started.
std::vector<StageResult> measure_stages(const Run& run);

// Every gate on every finished stage. Unless a gate says otherwise, no request may fail.
std::vector<GateResult> check_gates(std::vector<Gate> gates, std::span<const StageResult> stages);

}  // namespace llmbench::reports
