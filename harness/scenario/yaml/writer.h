#pragma once

#include <string>

#include "harness/scenario/yaml/tree.h"

namespace llmbench::harness::yaml {

// YAML that reads back to the same values and types. `root` is a map that is not empty.
std::string write_document(const TreeNode& root);

}  // namespace llmbench::harness::yaml
