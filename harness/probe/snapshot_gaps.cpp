#include "harness/probe/snapshot_gaps.h"

#include <fmt/format.h>

#include "harness/probe/proc_files.h"
#include "reports/model/files.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

std::string how_to_allow_tracing() {
  const auto yama = leading_number(reports::read_file("/proc/sys/kernel/yama/ptrace_scope"));
  return fmt::format(
      "Run llmbench as root{}, and start a container with `--cap-add SYS_PTRACE`.",
      yama > 0 ? " or lift Yama's limit with `sysctl kernel.yama.ptrace_scope=0`" : "");
}

}  // namespace

std::vector<std::string> SnapshotGaps::sentences() const {
  std::vector<std::string> all;
  const auto add = [&](std::string_view before, const Pids& pids, const std::string& after) {
    if (pids.empty()) return;
    all.push_back(fmt::format("{} {} {}{}", before, pids.size() == 1 ? "pid" : "pids",
                              reports::list_numbers(std::vector(pids.begin(), pids.end())), after));
  };
  add("Nothing was seen of", gone, ", which had ended.");
  add("There are no stacks for", untraceable,
      ", and system calls are at best inferred, since ptrace was refused. " +
          how_to_allow_tracing());
  add("There are no native stacks for the running threads of", unhaltable,
      ", since ptrace was refused or a debugger is attached. " + how_to_allow_tracing());
  add("There are no native stacks for some running threads of", late,
      ", which were busy in the kernel or had no turn on a processor.");
  add("There are no Python stacks for", unknown_python,
      ", since only CPython 3.8 to 3.14 can be read. Try `py-spy dump`.");
  add("Time ran out before all system calls and stacks were read in", unfinished, ".");
  if (!unreadable_modules.empty()) {
    all.push_back(
        fmt::format("Native stacks end at {}, which could not be opened or had been replaced.",
                    fmt::join(unreadable_modules, ", ")));
  }
  return all;
}

}  // namespace llmbench::harness
