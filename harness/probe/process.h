// Processes as /proc shows them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace llmbench::harness {

struct ProcessStatus {
  char state;  // as in ps: R, S, D, T, Z
  pid_t parent;
  int threads;
  int wait_status;  // means something only once it has ended
  pid_t session;
  double cpu_seconds;
  std::string command;  // the kernel's name for it, of 15 bytes at most

  // A process whose first thread alone has exited also shows as a zombie.
  bool has_ended() const { return (state == 'Z' || state == 'X') && threads <= 1; }
};

// Empty if there is no such process.
std::optional<ProcessStatus> process_status(pid_t pid);
std::optional<ProcessStatus> thread_status(pid_t pid, pid_t tid);

// False for a zombie.
bool is_alive(pid_t pid);
// False if the kernel refuses. It then shows a zombie's wait status as zero.
bool may_inspect(pid_t pid);

// Zero if there is no such process.
pid_t parent_of(pid_t pid);
std::vector<pid_t> children_of(pid_t parent);
// Parents before their children, from `root` itself. Empty if there is no such process.
std::vector<pid_t> descendants_of(pid_t root);
// The main one first.
std::vector<pid_t> threads_of(pid_t pid);

// The program or, for an interpreter, its script or module. Never another argument, which may be
// secret. Empty if there is no such process.
std::string process_name(pid_t pid);

// As its launcher's variables give it, or else a title such as "VLLM::Worker_TP1".
std::optional<int> process_rank(pid_t pid);

// The inode number, as in a trace's header. A pid from another namespace means nothing here.
uint32_t pid_namespace();

}  // namespace llmbench::harness
