#include "reports/model/report.h"

#include <array>

namespace llmbench::reports {

std::string_view name_of(Verdict verdict) {
  constexpr std::array names{"pass", "regression", "", "fault", "inconclusive"};
  return names.at(static_cast<size_t>(verdict));
}

std::string_view name_of(FindingKind kind) {
  constexpr std::array names{
      "op_mismatch",  "size_mismatch", "dtype_mismatch", "root_mismatch", "reduce_op_mismatch",
      "missing_rank", "dead_rank",     "deadlock_cycle", "kernel_stall",  "collective_stall",
      "init_failure", "shm_exhausted", "host_stall",     "leak"};
  return names.at(static_cast<size_t>(kind));
}

std::string_view name_of(CauseKind kind) {
  constexpr std::array names{"pipe_full", "stdin_read", "lock_wait", "socket_wait",
                             "sleep",     "busy_loop",  "stopped",   "exception",
                             "signal",    "oom_kill",   "gpu_error"};
  return names.at(static_cast<size_t>(kind));
}

std::string_view name_of(Resource resource) {
  constexpr std::array names{"rss",           "fds",       "threads", "gpu_memory",
                             "communicators", "kv_blocks", "shm",     "pipe"};
  return names.at(static_cast<size_t>(resource));
}

}  // namespace llmbench::reports
