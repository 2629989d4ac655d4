#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "harness/monitor/cgroup.h"
#include "reports/readers/resource_log.h"

namespace llmbench::harness {

// The anonymous memory, descriptors and threads of one process.
class ProcessGauges {
 public:
  explicit ProcessGauges(pid_t pid) : pid_(pid), cgroup_(pid) {}

  // Looks up its name and limits, which costs more than a reading and changes less.
  void survey();
  void read(reports::ResourceLog& log) const;

 private:
  pid_t pid_;
  Cgroup cgroup_;
  reports::ResourceSeries memory_{reports::Resource::rss, pid_};
  reports::ResourceSeries descriptors_{reports::Resource::fds, pid_};
  reports::ResourceSeries threads_{reports::Resource::threads, pid_};
};

}  // namespace llmbench::harness
