#include "harness/probe/snapshot.h"

#include <thread>

#include "harness/probe/activity.h"
#include "harness/probe/system_calls.h"

namespace llmbench::harness {

reports::Snapshot take_snapshot(std::span<const pid_t> pids, const SnapshotOptions& options) {
  std::vector<Counters> before;
  for (const pid_t pid : pids) {
    if (auto counters = read_counters(pid)) before.push_back(std::move(*counters));
  }
  std::this_thread::sleep_for(options.interval);
  reports::Snapshot snapshot{.interval_ns = std::chrono::nanoseconds(options.interval).count()};
  for (const Counters& first : before) {
    if (const auto second = read_counters(first.pid))
      snapshot.processes.push_back(activity_between(first, *second));
  }
  DescriptorReader descriptors;
  for (auto& process : snapshot.processes) {
    process.name = process_name(process.pid);
    process.rank = process_rank(process.pid);
    const ProcessMemory memory(process.pid);
    for (auto& thread : process.threads) {
      const auto entry = kernel_entry(process.pid, thread.tid);
      thread.call = entry ? describe_call(process.pid, thread.tid, *entry, memory, descriptors)
                          : infer_call(process.pid, thread.tid, descriptors);
    }
  }
  add_pipe_holders(snapshot);
  return snapshot;
}

}  // namespace llmbench::harness
