#pragma once

#include <span>
#include <string>

namespace llmbench::harness {

// One answer to whether this machine is fit to run a job.
struct Check {
  enum class Status { ok, warning, failed, skipped };

  std::string name;
  Status status;
  std::string detail;  // what was found, or why it was skipped
  std::string fix;     // for a warning or a failure
};

bool any_failed(std::span<const Check> checks);

std::string render_checks_text(std::span<const Check> checks);
std::string render_checks_json(std::span<const Check> checks);

}  // namespace llmbench::harness
