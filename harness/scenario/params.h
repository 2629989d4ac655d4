#pragma once

#include <string>

#include "harness/scenario/setting.h"

namespace llmbench::harness {

// workload.params as a JSON object, with its keys in the order written.
std::string read_params_as_json(const Setting& setting);

}  // namespace llmbench::harness
