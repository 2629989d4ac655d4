#include "harness/probe/inspector.h"

#include <thread>

#include "harness/probe/python_stacks.h"
#include "harness/probe/unwind.h"

namespace llmbench::harness {

using namespace std::chrono_literals;

Inspector::Inspector(const Counters& counters, Modules& modules, Deadline deadline)
    : pid_(counters.pid), memory_(counters.living_thread()), modules_(modules) {
  if (!memory_.is_readable() || has_passed(deadline)) return;
  PythonStacks stacks = read_python_stacks(memory_, modules_, deadline);
  has_unknown_python_ = stacks.unknown_version;
  for (const auto& [tid, thread] : counters.threads) {
    if (auto stack = stacks.by_thread.extract(thread.own_tid))
      python_[tid] = std::move(stack.mapped());
  }
}

// False if it is running.
bool Inspector::view_waiting(pid_t tid, ThreadView& view) {
  const auto entry = kernel_entry(pid_, tid);
  if (!entry) return false;
  const ThreadImage image = image_of_waiting(*entry, memory_);
  if (kernel_entry(pid_, tid) != entry) return false;
  view.entry = entry;
  view.native = unwind(image, memory_, modules_);
  return true;
}

ThreadViews Inspector::view(std::span<const pid_t> tids, Deadline deadline) {
  ThreadViews views;
  std::vector<pid_t> running;
  for (const pid_t tid : tids) {
    if (has_passed(deadline)) return views;
    ThreadView& view = views[tid];
    if (runs_python(tid)) view.python = python_[tid];
    if (memory_.is_readable() && !view_waiting(tid, view)) running.push_back(tid);
  }
  if (running.empty()) return views;

  // One that mostly waits will be waiting again in a moment, and then need not be halted.
  std::this_thread::sleep_for(1ms);
  std::erase_if(running, [&](pid_t tid) {
    const auto status = thread_status(pid_, tid);
    return view_waiting(tid, views[tid]) || !status || status->state != 'R';
  });
  // On a busy machine it halts only when its turn on a processor comes.
  const auto images = images_of_running(
      running, memory_, std::min(deadline, std::chrono::steady_clock::now() + 150ms));
  halting_was_refused_ |= images.refused;
  for (const pid_t tid : running)
    views[tid].halt_was_late = !images.refused && !images.by_thread.contains(tid);
  for (const auto& [tid, image] : images.by_thread)
    views[tid].native = unwind(image, memory_, modules_);
  return views;
}

}  // namespace llmbench::harness
