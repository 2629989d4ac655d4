// For ranks that are children of this process.
#pragma once

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <string>

#include <fmt/core.h>

namespace llmbench::engine {

// To be called in the child. The parent may have died already.
inline void die_with_parent(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
}

// `end` is from waitid().
inline std::string describe_exit(int rank, const siginfo_t& end) {
  if (end.si_code == CLD_EXITED)
    return fmt::format("rank {} exited with status {}", rank, end.si_status);
  return fmt::format("rank {} died of signal {} ({})", rank, end.si_status,
                     strsignal(end.si_status));
}

}  // namespace llmbench::engine
