#pragma once

#include <string>

#include "harness/scenario/setting.h"

namespace llmbench::harness {

// A workload's or a stage's params as a JSON object, with its keys in the order written.
std::string read_params_as_json(const Setting& setting, ApiKind api);

// Any value, with YAML 1.2's types.
std::string read_as_json(const Setting& setting);

}  // namespace llmbench::harness
