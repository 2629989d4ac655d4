// One look inside one process.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "harness/probe/activity.h"
#include "harness/probe/modules.h"
#include "harness/probe/system_calls.h"

namespace llmbench::harness {

struct ThreadView {
  std::optional<KernelEntry> entry;
  std::vector<Site> native;
  reports::Stack python;
  bool halt_was_late = false;  // it was running, and did not halt in time

  // A stack that is missing from either view proves nothing.
  bool differs_from(const ThreadView& other) const {
    return (!native.empty() && !other.native.empty() && native != other.native) ||
           (!python.empty() && !other.python.empty() && python != other.python);
  }
};

using ThreadViews = std::map<pid_t, ThreadView>;

class Inspector {
 public:
  // It reads the Python stacks at once.
  Inspector(const Counters& counters, Modules& modules, Deadline deadline);

  // Those that there is time for. Only threads that are running are halted, and only briefly.
  ThreadViews view(std::span<const pid_t> tids, Deadline deadline);

  bool runs_python(pid_t tid) const { return python_.contains(tid); }
  const ProcessMemory& memory() const { return memory_; }
  bool halting_was_refused() const { return halting_was_refused_; }
  bool has_unknown_python() const { return has_unknown_python_; }

 private:
  bool view_waiting(pid_t tid, ThreadView& view);

  pid_t pid_;
  ProcessMemory memory_;
  Modules& modules_;
  std::map<pid_t, reports::Stack> python_;
  bool halting_was_refused_ = false;
  bool has_unknown_python_ = false;
};

}  // namespace llmbench::harness
