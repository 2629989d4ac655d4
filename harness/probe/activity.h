// What a process did between two looks. These counters need no permission, and reading them never
// waits for the process.
#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "harness/probe/process.h"
#include "reports/model/snapshot.h"

namespace llmbench::harness {

struct ThreadCounters {
  ProcessStatus status;
  int64_t switches = 0;
  pid_t own_tid = 0;  // as the thread knows it, which differs inside a container
};

struct Counters {
  pid_t pid = 0;
  std::chrono::steady_clock::time_point time;
  ProcessStatus status;
  int64_t anonymous_bytes = 0;
  int64_t io_bytes = 0;
  std::map<pid_t, ThreadCounters> threads;

  // Memory and descriptors show only through a thread that lives, and the main one may have exited.
  pid_t living_thread() const;
};

std::optional<Counters> read_counters(pid_t pid);

// Without calls and stacks.
reports::ProcessSnapshot activity_between(const Counters& first, const Counters& second);

}  // namespace llmbench::harness
