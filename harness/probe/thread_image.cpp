#include "harness/probe/thread_image.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <future>
#include <thread>
#include <vector>

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t red_zone_bytes = 128;
// Frames beyond this are read from the live stack: they seldom change.
constexpr uint64_t copied_stack_bytes = 64 << 10;

ThreadImage with_stack(const Registers& registers, ProcessMemory& memory) {
  ThreadImage image{registers};
  const uint64_t top = *registers[stack_pointer];
  if (const Mapping* stack = memory.mapping_at(top)) {
    image.stack_start = std::max(stack->start, top - red_zone_bytes);
    image.stack = memory.bytes(image.stack_start,
                               std::min(copied_stack_bytes, stack->end - image.stack_start));
  }
  return image;
}

// A thread may enter one of these just as we halt it, and they then fail with EINTR although no
// signal came (see signal(7)). They have done nothing yet, so the kernel is told to start them
// again.
void undo_interruption(pid_t tid, user_regs_struct registers) {
  constexpr auto calls = std::to_array<uint64_t>(
      {SYS_epoll_wait,      SYS_epoll_pwait,  SYS_epoll_pwait2,   SYS_semop,    SYS_semtimedop,
       SYS_rt_sigtimedwait, SYS_io_getevents, SYS_io_uring_enter, SYS_accept,   SYS_accept4,
       SYS_connect,         SYS_read,         SYS_readv,          SYS_recvfrom, SYS_recvmsg,
       SYS_recvmmsg,        SYS_write,        SYS_writev,         SYS_sendto,   SYS_sendmsg,
       SYS_sendmmsg});
  constexpr int restart_unless_handled = 514;  // the kernel's ERESTARTNOHAND
  if (static_cast<int64_t>(registers.rax) != -EINTR ||
      std::ranges::find(calls, registers.orig_rax) == calls.end())
    return;
  registers.rax = -restart_unless_handled;
  ptrace(PTRACE_SETREGS, tid, nullptr, &registers);
}

// Empty until it has halted. This is asked of ptrace, since waitpid could take an exit status that
// belongs to our caller.
std::optional<ThreadImage> copy_and_release(pid_t tid, ProcessMemory& memory) {
  user_regs_struct r{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &r) != 0) return std::nullopt;
  undo_interruption(tid, r);
  ThreadImage image = with_stack({r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                  r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
                                 memory);
  // It may have halted for a signal of its own instead, which it must still get.
  siginfo_t reason{};
  ptrace(PTRACE_GETSIGINFO, tid, nullptr, &reason);
  const intptr_t signal = reason.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : reason.si_signo;
  ptrace(PTRACE_DETACH, tid, nullptr, signal);
  return image;
}

RunningImages halt_and_copy(std::span<const pid_t> tids, ProcessMemory& memory, Deadline deadline) {
  RunningImages images;
  std::vector<pid_t> awaited;
  for (const pid_t tid : tids) {
    if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) == 0) {
      ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
      awaited.push_back(tid);
    } else if (errno != ESRCH) {
      images.refused = true;
    }
  }
  while (!awaited.empty() && !has_passed(deadline)) {
    std::this_thread::sleep_for(50us);
    std::erase_if(awaited, [&](pid_t tid) {
      auto image = copy_and_release(tid, memory);
      if (image) images.by_thread[tid] = std::move(*image);
      return image.has_value();
    });
  }
  return images;
}

}  // namespace

ThreadImage image_of_waiting(const KernelEntry& entry, ProcessMemory& memory) {
  Registers registers;
  registers[stack_pointer] = entry.stack_pointer;
  registers[program_counter] = entry.program_counter;
  return with_stack(registers, memory);
}

RunningImages images_of_running(std::span<const pid_t> tids, ProcessMemory& memory,
                                Deadline deadline) {
  if (tids.empty() || has_passed(deadline)) return {};
  memory.mappings();  // slow, so not while threads are halted
  // A thread that never halts can be let go only by its tracer's end, so the tracer is a thread of
  // its own. A child process would not do: Yama lets only ancestors trace.
  return std::async(std::launch::async, halt_and_copy, tids, std::ref(memory), deadline).get();
}

}  // namespace llmbench::harness
