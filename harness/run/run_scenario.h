#pragma once

#include <filesystem>
#include <optional>

#include "harness/run/launch.h"
#include "harness/scenario/scenario.h"
#include "reports/model/report.h"

namespace llmbench::harness {

struct RunResult {
  reports::Report report;
  std::filesystem::path folder;
  bool interrupted;
};

// Starts the server, sends the load, watches, stops the server and writes the report. Throws if the
// server never becomes ready.
RunResult run_scenario(const Scenario& scenario, const Installation& installation,
                       const std::optional<std::filesystem::path>& folder);

}  // namespace llmbench::harness
