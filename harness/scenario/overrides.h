#pragma once

#include <string>
#include <vector>

#include "harness/scenario/yaml/tree.h"

namespace llmbench::harness {

// Applies each KEY=VALUE in turn. What an override sets or removes has the override as its origin.
void apply_overrides(const std::vector<std::string>& overrides, yaml::TreeNode& root);

}  // namespace llmbench::harness
