// Processes as /proc shows them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace llmbench::harness {

struct ProcessStatus {
  char state;  // as in ps: R, S, D, T, Z
  pid_t parent;
  int threads;
  int wait_status;  // means something only once it has ended

  // A process whose first thread alone has exited also shows as a zombie.
  bool has_ended() const { return (state == 'Z' || state == 'X') && threads <= 1; }
};

// Empty if there is no such process.
std::optional<ProcessStatus> process_status(pid_t pid);

std::vector<pid_t> children_of(pid_t parent);

// The inode number, as in a trace's header. A pid from another namespace means nothing here.
uint32_t pid_namespace();

}  // namespace llmbench::harness
