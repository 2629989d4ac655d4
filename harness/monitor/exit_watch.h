#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "reports/model/run.h"

namespace llmbench::harness {

// When and how processes end, though they are not our children. The status is unknown only if the
// parent reaped one before it could be read, on a kernel older than 6.15.
class ExitWatch {
 public:
  using Callback = std::function<void(const reports::ProcessExit&)>;

  // `on_exit` runs on the watching thread, before the exit can be taken, and must not throw.
  // Control groups are sought below `system_root`.
  explicit ExitWatch(Callback on_exit = {}, std::filesystem::path system_root = "/");
  ~ExitWatch();

  // A pid counts once, however often it is given. There is no thread until the first call, so it is
  // safe to fork before that.
  void watch(pid_t pid);

  // Those since the last call, in the order in which they happened.
  std::vector<reports::ProcessExit> take_exits();

 private:
  class Watcher;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace llmbench::harness
