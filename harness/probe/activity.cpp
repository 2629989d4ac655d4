#include "harness/probe/activity.h"

#include <sys/wait.h>

#include <algorithm>

#include "harness/probe/proc_files.h"

namespace llmbench::harness {
namespace {

int64_t number_of(std::string_view text, std::string_view key) {
  return leading_number(value_of(text, key)).value_or(0);
}

bool is_stopped(const Counters& counters) {
  return !counters.status.has_ended() &&
         std::ranges::all_of(counters.threads, [](const auto& thread) {
           const char state = thread.second.status.state;
           return state == 'T' || state == 't' || state == 'Z';
         });
}

}  // namespace

pid_t Counters::living_thread() const {
  if (status.state != 'Z') return pid;
  for (const auto& [tid, thread] : threads) {
    if (thread.status.state != 'Z') return tid;
  }
  return pid;
}

std::optional<Counters> read_counters(pid_t pid) {
  const auto status = process_status(pid);
  if (!status) return std::nullopt;
  Counters counters{.pid = pid, .time = std::chrono::steady_clock::now(), .status = *status};
  for (const pid_t tid : threads_of(pid)) {
    const auto thread = thread_status(pid, tid);
    if (!thread) continue;
    const std::string details = read_proc(pid, tid, "status");
    const auto ids = split_at(value_of(details, "NSpid:"));
    counters.threads[tid] = {*thread,
                             number_of(details, "voluntary_ctxt_switches:") +
                                 number_of(details, "nonvoluntary_ctxt_switches:"),
                             ids.empty() ? tid : leading_number<pid_t>(ids.back()).value_or(tid)};
    counters.anonymous_bytes =
        std::max(counters.anonymous_bytes, number_of(details, "RssAnon:") * 1024);
  }
  if (counters.threads.empty()) return std::nullopt;
  const std::string io = read_proc(pid, "io");
  counters.io_bytes = number_of(io, "rchar:") + number_of(io, "wchar:");
  return counters;
}

reports::ProcessSnapshot activity_between(const Counters& first, const Counters& second) {
  const double seconds = std::chrono::duration<double>(second.time - first.time).count();
  const auto share = [&](double before, double after) {
    return seconds > 0 ? std::max(0.0, after - before) / seconds : 0;
  };
  reports::ProcessSnapshot process{
      .pid = second.pid,
      .parent_pid = second.status.parent,
      .name = second.status.command,
      .stopped = is_stopped(first) && is_stopped(second),
      .cpu_share = share(first.status.cpu_seconds, second.status.cpu_seconds),
      .memory_growth_bytes = second.anonymous_bytes - first.anonymous_bytes,
      .io_bytes = std::max<int64_t>(0, second.io_bytes - first.io_bytes)};
  if (second.status.has_ended() && may_inspect(second.pid)) {
    const int status = second.status.wait_status;
    if (WIFSIGNALED(status))
      process.exit_signal = WTERMSIG(status);
    else
      process.exit_code = WEXITSTATUS(status);
  }
  for (const auto& [tid, now] : second.threads) {
    const auto known = first.threads.find(tid);
    const ThreadCounters then = known != first.threads.end() ? known->second : ThreadCounters{};
    process.threads.push_back(
        {.tid = tid,
         .name = now.status.command,
         .state = now.status.state,
         .cpu_share = std::min(1.0, share(then.status.cpu_seconds, now.status.cpu_seconds)),
         .woke = now.switches != then.switches ||
                 now.status.cpu_seconds > then.status.cpu_seconds || then.status.state == 'R' ||
                 now.status.state == 'R'});
  }
  std::ranges::stable_partition(process.threads,
                                [&](const auto& thread) { return thread.tid == process.pid; });
  return process;
}

}  // namespace llmbench::harness
