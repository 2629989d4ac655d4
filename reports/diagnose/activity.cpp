#include "reports/diagnose/activity.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "reports/diagnose/calls.h"
#include "reports/diagnose/exceptions.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

using Kind = Descriptor::Kind;

// More than a loop that only logs or polls moves between two looks.
constexpr int64_t least_work_bytes = 1 << 20;

std::string where(const ThreadSnapshot& thread) {
  const Frame* frame = own_frame(stack_of(thread));
  return frame != nullptr ? " in " + describe_frame(*frame) : "";
}

Activity doing(std::optional<CauseKind> kind, const ProcessSnapshot& process,
               const ThreadSnapshot& thread, const std::string& what, std::string advice) {
  Activity activity{.description = what + where(thread), .advice = std::move(advice)};
  if (kind) activity.cause = {*kind, process.pid, {}, thread.tid, stack_of(thread)};
  return activity;
}

// A full pipe holds less than its capacity, so the sign of one is a writer that stays blocked.
const Descriptor* full_pipe_of(const ThreadSnapshot& thread) {
  if (!thread.call || thread.call->waiting != Waiting::to_write || thread.woke) return nullptr;
  const auto pipe = std::ranges::find(thread.call->descriptors, Kind::pipe, &Descriptor::kind);
  return pipe != thread.call->descriptors.end() ? &*pipe : nullptr;
}

// 1 or 2 if the descriptor is the process's standard output or error, or a duplicate of it.
std::optional<int> standard_stream(const ProcessSnapshot& process, const Descriptor& descriptor) {
  if (descriptor.fd == 1 || descriptor.fd == 2) return descriptor.fd;
  if (!descriptor.pipe) return std::nullopt;
  for (const PipeHolder& holder : descriptor.pipe->holders) {
    if (holder.pid == process.pid && (holder.fd == 1 || holder.fd == 2)) return holder.fd;
  }
  return std::nullopt;
}

std::string holders_of(const Descriptor& descriptor, bool readers) {
  constexpr size_t most_named = 3;
  std::set<int> seen;
  std::vector<std::string> names;
  for (const PipeHolder& holder : descriptor.pipe.value_or(Pipe{}).holders) {
    if (holder.reads == readers && names.size() < most_named && seen.insert(holder.pid).second)
      names.push_back(describe_process(holder.name, holder.pid));
  }
  return fmt::format("{}", fmt::join(names, " and "));
}

Activity writing_to_full_pipe(const ProcessSnapshot& process, const ThreadSnapshot& thread,
                              const Descriptor& descriptor) {
  const std::optional<int> stream = standard_stream(process, descriptor);
  std::string role = fmt::format("descriptor {}", descriptor.fd);
  if (stream) role = stream == 1 ? "its standard output" : "its standard error";
  const std::string readers = holders_of(descriptor, true);
  Activity activity =
      doing(CauseKind::pipe_full, process, thread,
            fmt::format("is blocked writing to a full pipe ({})", role),
            fmt::format("make {} read the pipe for as long as the writer lives, or send that "
                        "output to a file.",
                        readers.empty() ? "whatever started it" : readers));
  std::string line = "The pipe ";
  if (const auto& pipe = descriptor.pipe; pipe && pipe->level_bytes && pipe->capacity_bytes) {
    line += fmt::format("holds {} of {} bytes, and ", with_commas(*pipe->level_bytes),
                        with_commas(*pipe->capacity_bytes));
  }
  activity.evidence.push_back(fmt::format(
      "{}is written by {}. {}", line, describe_process(process.name, process.pid),
      readers.empty() ? "Its reader could not be seen."
                      : fmt::format("It should be read by {}, which does not.", readers)));
  return activity;
}

// As on a condition variable or a queue, rather than for a mutex.
bool waits_to_be_woken(const ThreadSnapshot& thread) {
  const auto native = [](const Frame& frame) {
    return frame.function.find("pthread_cond_") != std::string::npos ||
           frame.function.find("condition_variable") != std::string::npos;
  };
  if (thread.python.empty())
    return thread.native.empty() || std::ranges::any_of(thread.native, native);
  const std::string_view file = file_name(thread.python[0].file);
  return file == "threading.py" || file == "queue.py" || file == "thread.py";
}

Activity waiting_on_descriptors(const ProcessSnapshot& process, const ThreadSnapshot& thread) {
  const SystemCall& call = *thread.call;
  const auto& descriptors = call.descriptors;
  if (call.waiting != Waiting::to_write &&
      std::ranges::any_of(descriptors, &Descriptor::is_standard_input)) {
    return doing(CauseKind::stdin_read, process, thread, "is reading standard input",
                 "a line of input reaches only one process. Read it on one rank, and broadcast it "
                 "to the others.");
  }
  const bool serves = call.name.starts_with("epoll") || descriptors.empty() ||
                      std::ranges::any_of(descriptors, &Descriptor::listens);
  const auto socket = std::ranges::find(descriptors, Kind::socket, &Descriptor::kind);
  Activity activity;
  if (socket != descriptors.end()) {
    activity =
        doing(CauseKind::socket_wait, process, thread,
              serves ? "is waiting on its sockets"
                     : fmt::format("is waiting on a socket ({})", socket->target),
              serves ? "" : "find why the other end is silent, and give the wait a timeout.");
  } else {
    const std::string target = descriptors.empty() ? "" : " on " + descriptors[0].target;
    activity = doing({}, process, thread, fmt::format("is blocked in {}{}", call.name, target), "");
    const std::string writers = descriptors.empty() ? "" : holders_of(descriptors[0], false);
    if (!writers.empty()) activity.evidence.push_back("The pipe is written by " + writers + ".");
  }
  activity.awaits_work = serves;
  return activity;
}

Activity waiting_for_file_lock(const ProcessSnapshot& process, const ThreadSnapshot& thread) {
  const SystemCall& call = *thread.call;
  Activity activity = doing(CauseKind::lock_wait, process, thread, "is waiting",
                            "find why the lock's holder does not let go of it.");
  activity.description +=
      " for a lock on " + (call.descriptors.empty() ? "a file" : call.descriptors[0].target);
  if (call.lock_holder)
    activity.description += fmt::format(" that pid {} holds", *call.lock_holder);
  return activity;
}

std::optional<Activity> own_activity(const ProcessSnapshot& process, const ThreadSnapshot& thread) {
  if (const Descriptor* pipe = full_pipe_of(thread))
    return writing_to_full_pipe(process, thread, *pipe);
  if (is_spinning(thread)) {
    return doing(
        CauseKind::busy_loop, process, thread,
        fmt::format("is spinning at {:.0f}% of a core", 100 * thread.cpu_share),
        "look for a loop there that cannot end. If it is only slow, raise the stall limit.");
  }
  if (!thread.call) return std::nullopt;
  const SystemCall& call = *thread.call;
  switch (call.waiting) {
    case Waiting::to_read:
    case Waiting::to_write:
    case Waiting::for_event:
      return waiting_on_descriptors(process, thread);
    case Waiting::for_time:
      return doing(CauseKind::sleep, process, thread,
                   thread.woke ? "is sleeping again and again" : "is asleep",
                   "find what it sleeps for, and why that does not come. If the pause is meant, "
                   "raise the stall limit.");
    case Waiting::for_file_lock:
      return waiting_for_file_lock(process, thread);
    case Waiting::for_futex: {
      Activity activity = doing(CauseKind::lock_wait, process, thread, "is waiting on a lock",
                                "find the thread that should release it: snapshot.json has the "
                                "stacks of all.");
      activity.awaits_work = waits_to_be_woken(thread);
      return activity;
    }
    default:
      return doing({}, process, thread, "is blocked in " + call.name, "");
  }
}

// Names the owner of a mutex, where the mutex itself does.
void add_mutex_owner(Activity& activity, const ProcessSnapshot& process,
                     const ThreadSnapshot& thread) {
  const auto owner =
      std::ranges::find(process.threads, thread.call->mutex_owner, &ThreadSnapshot::tid);
  if (owner == process.threads.end()) return;
  const std::optional<Activity> theirs = own_activity(process, *owner);
  activity.evidence.push_back(owner->tid == thread.tid
                                  ? "It holds that lock itself."
                                  : fmt::format("Thread {} holds that lock{}.", owner->tid,
                                                theirs ? ", and " + theirs->description : ""));
}

// The likely holder of a lock: a thread that is stuck on a pipe, or spins in the program's code.
const ThreadSnapshot* likely_lock_holder(const ProcessSnapshot& process) {
  auto holder = std::ranges::find_if(process.threads, [&](const ThreadSnapshot& thread) {
    const Descriptor* pipe = full_pipe_of(thread);
    return pipe != nullptr && standard_stream(process, *pipe);
  });
  if (holder == process.threads.end()) {
    holder = std::ranges::find_if(process.threads, [](const ThreadSnapshot& thread) {
      return is_spinning(thread) && own_frame(stack_of(thread)) != nullptr;
    });
  }
  return holder != process.threads.end() ? &*holder : nullptr;
}

std::optional<Activity> waiting_for_child(const Snapshot& snapshot, const ProcessSnapshot& process,
                                          const ThreadSnapshot& thread) {
  const auto is_child = [&](const ProcessSnapshot& other) {
    return other.part == process.part && other.parent_pid == process.pid && !other.threads.empty();
  };
  if (std::ranges::count_if(snapshot.processes, is_child) != 1) return std::nullopt;
  const ProcessSnapshot& child = *std::ranges::find_if(snapshot.processes, is_child);
  std::optional<Activity> activity = obstruction_of(child);
  if (!activity) activity = own_activity(child, child.threads[0]);
  if (activity) {
    activity->description =
        fmt::format("waits{} for {}, which {}", where(thread),
                    describe_process(child.name, child.pid), activity->description);
  }
  return activity;
}

void add_rank_with_lock(Activity& activity, const Evidence& evidence, const Rank& waiter, int pid) {
  for (const auto& [number, rank] : evidence.ranks) {
    if (rank.pid != pid || rank.part != waiter.part || pid == waiter.pid) continue;
    activity.evidence.push_back(fmt::format("Pid {} is rank {}.", pid, number));
    activity.advice =
        fmt::format("have rank {} let go of the lock before it makes any call that needs rank {}.",
                    number, waiter.number);
    return;
  }
}

// A queue's producer may die long before its consumer runs dry. Nothing proves that it was the
// producer, so this is no cause.
void add_ended_thread(Activity& activity, const Rank& rank, const ThreadSnapshot& waiter) {
  for (const RaisedException& exception : std::views::reverse(rank.exceptions)) {
    if (exception.handler || exception.is_consequence || exception.thread == 0 ||
        std::cmp_equal(exception.thread, waiter.tid))
      continue;
    if (&exception == fatal_exception(rank)) return;  // which is told as the cause
    activity.evidence.push_back(fmt::format("Earlier, another thread of rank {} {}, and ended.",
                                            rank.number, raising(rank, exception).description));
    activity.advice = "see whether it waits for that thread, and let an error there end the job.";
    return;
  }
}

const ProcessSnapshot* find_process(const Evidence& evidence, int part, int pid) {
  if (!evidence.snapshot) return nullptr;
  const auto& processes = evidence.snapshot->processes;
  const auto process = std::ranges::find_if(
      processes, [&](const ProcessSnapshot& one) { return one.part == part && one.pid == pid; });
  return process != processes.end() ? &*process : nullptr;
}

}  // namespace

const ProcessSnapshot* process_of(const Evidence& evidence, const Rank& rank) {
  return rank.exit ? nullptr : find_process(evidence, rank.part, rank.pid);
}

const ThreadSnapshot* calling_thread(const ProcessSnapshot& process, const Rank& rank,
                                     int communicator) {
  const Call* last = last_call_of(rank, communicator);
  for (const ThreadSnapshot& thread : process.threads) {
    if (last != nullptr && std::cmp_equal(thread.tid, last->thread)) return &thread;
  }
  return process.threads.empty() ? nullptr : process.threads.data();
}

const Stack& stack_of(const ThreadSnapshot& thread) {
  return thread.python.empty() ? thread.native : thread.python;
}

// On a crowded machine a spinning thread gets only a part of a core, but is always runnable.
bool is_spinning(const ThreadSnapshot& thread) {
  return thread.cpu_share > 0.5 || (thread.state == 'R' && thread.cpu_share > 0.05);
}

bool descends_from(const Evidence& evidence, const ProcessSnapshot* process,
                   const ProcessSnapshot& ancestor) {
  for (size_t left = evidence.snapshot->processes.size(); process != nullptr && left > 0; --left) {
    if (process == &ancestor) return true;
    process = find_process(evidence, process->part, process->parent_pid);
  }
  return false;
}

bool is_working(const Evidence& evidence, const ProcessSnapshot& process) {
  return !process.stopped &&
         std::ranges::any_of(evidence.snapshot->processes, [&](const ProcessSnapshot& other) {
           return std::max(other.memory_growth_bytes, other.io_bytes) >= least_work_bytes &&
                  descends_from(evidence, &other, process);
         });
}

std::optional<Activity> obstruction_of(const ProcessSnapshot& process) {
  if (process.stopped) {
    return Activity{.cause = Cause{.kind = CauseKind::stopped, .pid = process.pid},
                    .description = "is stopped by a signal or a debugger",
                    .advice = fmt::format("`kill -CONT {}` resumes it; then find what stopped it.",
                                          process.pid)};
  }
  for (const ThreadSnapshot& thread : process.threads) {
    const Descriptor* pipe = full_pipe_of(thread);
    if (pipe != nullptr && standard_stream(process, *pipe))
      return writing_to_full_pipe(process, thread, *pipe);
  }
  return std::nullopt;
}

std::optional<Activity> activity_of(const Snapshot& snapshot, const ProcessSnapshot& process,
                                    const ThreadSnapshot& thread) {
  if (process.stopped) return obstruction_of(process);
  const Waiting waiting = thread.call ? thread.call->waiting : Waiting::other;
  if (waiting == Waiting::for_futex && !is_spinning(thread)) {
    if (thread.call->mutex_owner && !obstruction_of(process)) {
      std::optional<Activity> activity = own_activity(process, thread);
      add_mutex_owner(*activity, process, thread);
      return activity;
    }
    if (const ThreadSnapshot* holder = likely_lock_holder(process)) {
      std::optional<Activity> activity = own_activity(process, *holder);
      activity->evidence.push_back(fmt::format("That is thread {}; thread {} waits on a lock{}.",
                                               holder->tid, thread.tid, where(thread)));
      return activity;
    }
  }
  if (waiting == Waiting::for_child) {
    if (auto activity = waiting_for_child(snapshot, process, thread)) return activity;
  }
  return own_activity(process, thread);
}

std::optional<Activity> activity_of(const Evidence& evidence, const Rank& rank, int communicator) {
  const ProcessSnapshot* process = process_of(evidence, rank);
  const ThreadSnapshot* thread =
      process != nullptr ? calling_thread(*process, rank, communicator) : nullptr;
  if (thread == nullptr) return std::nullopt;
  std::optional<Activity> activity = activity_of(*evidence.snapshot, *process, *thread);
  if (!activity || !activity->cause || activity->cause->thread != thread->tid || !thread->call)
    return activity;
  const SystemCall& call = *thread->call;
  if (call.lock_holder) {
    add_rank_with_lock(*activity, evidence, rank, *call.lock_holder);
  } else if (call.waiting == Waiting::for_time ||
             (call.waiting == Waiting::for_futex && !call.mutex_owner)) {
    add_ended_thread(*activity, rank, *thread);
  }
  return activity;
}

bool listens(const std::optional<Activity>& activity) {
  return activity && activity->awaits_work && activity->cause &&
         activity->cause->kind == CauseKind::socket_wait;
}

void attach(Finding& finding, const std::string& subject, const Activity& activity) {
  finding.cause = activity.cause;
  finding.summary += fmt::format(" {} {}.", subject, activity.description);
  finding.evidence.insert(finding.evidence.begin(), activity.evidence.begin(),
                          activity.evidence.end());
  if (!activity.advice.empty()) finding.advice = activity.advice;
}

}  // namespace llmbench::reports
