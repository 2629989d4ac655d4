#pragma once

#include "harness/scenario/scenario.h"
#include "harness/scenario/section.h"

namespace llmbench::harness {

Api read_api(const Section& section);

// Hides the values under headers, which often hold tokens. `api` has passed read_api.
void mask_headers(yaml::TreeNode& api);

}  // namespace llmbench::harness
