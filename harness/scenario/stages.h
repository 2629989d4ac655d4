#pragma once

#include <vector>

#include "harness/scenario/scenario.h"
#include "harness/scenario/setting.h"

namespace llmbench::harness {

// A list under concurrency or rate gives one stage per value.
std::vector<Stage> read_stages(const Setting& setting, ApiKind api);

}  // namespace llmbench::harness
