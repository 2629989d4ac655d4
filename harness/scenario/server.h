#pragma once

#include "harness/scenario/scenario.h"
#include "harness/scenario/setting.h"

namespace llmbench::harness {

Server read_server(const Setting& setting, ApiKind api);

// Hides the values under env, which often hold tokens. `server` has passed read_server.
void mask_environment(yaml::TreeNode& server);

}  // namespace llmbench::harness
