#pragma once

#include <string>
#include <vector>

#include "harness/scenario/scenario.h"
#include "reports/model/run.h"

namespace llmbench::harness {

// What each stage sends: its own params, merged over the workload's.
struct StageParameters {
  explicit StageParameters(const Scenario& scenario);

  std::vector<std::string> json;  // by stage; a null in it removes a field from the request
  // Without lists and nulls, and with dotted names for what maps hold.
  std::vector<reports::Parameters> distinct_sets;
  std::vector<int> set_of_stage;
};

}  // namespace llmbench::harness
