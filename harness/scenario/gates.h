#pragma once

#include "harness/scenario/setting.h"
#include "reports/model/metrics.h"

namespace llmbench::harness {

// Reads a condition such as `ttft_ms.p99 < 500`.
reports::Gate read_gate(const Setting& setting);

}  // namespace llmbench::harness
