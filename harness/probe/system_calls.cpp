#include "harness/probe/system_calls.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <set>

#include <fmt/format.h>

#include "harness/probe/pipes.h"
#include "harness/probe/process.h"
#include "reports/model/files.h"

namespace llmbench::harness {
namespace {

using reports::Descriptor;
using reports::SystemCall;
using reports::Waiting;

// A server may watch thousands of connections. The lowest are kept, and standard input is first.
constexpr size_t most_descriptors = 32;
constexpr uint64_t most_polled = 4096;

// How a call names its descriptors.
enum class Operand { none, first, poll_array, select_sets, epoll_set };

struct CallKind {
  int64_t number;
  std::string_view name;
  Waiting waiting = Waiting::other;
  Operand operand = Operand::none;
};

constexpr auto call_kinds = std::to_array<CallKind>({
    {SYS_read, "read", Waiting::to_read, Operand::first},
    {SYS_readv, "readv", Waiting::to_read, Operand::first},
    {SYS_pread64, "pread", Waiting::to_read, Operand::first},
    {SYS_preadv, "preadv", Waiting::to_read, Operand::first},
    {SYS_preadv2, "preadv2", Waiting::to_read, Operand::first},
    {SYS_recvfrom, "recvfrom", Waiting::to_read, Operand::first},
    {SYS_recvmsg, "recvmsg", Waiting::to_read, Operand::first},
    {SYS_recvmmsg, "recvmmsg", Waiting::to_read, Operand::first},
    {SYS_accept, "accept", Waiting::to_read, Operand::first},
    {SYS_accept4, "accept4", Waiting::to_read, Operand::first},
    {SYS_write, "write", Waiting::to_write, Operand::first},
    {SYS_writev, "writev", Waiting::to_write, Operand::first},
    {SYS_pwrite64, "pwrite", Waiting::to_write, Operand::first},
    {SYS_pwritev, "pwritev", Waiting::to_write, Operand::first},
    {SYS_pwritev2, "pwritev2", Waiting::to_write, Operand::first},
    {SYS_sendto, "sendto", Waiting::to_write, Operand::first},
    {SYS_sendmsg, "sendmsg", Waiting::to_write, Operand::first},
    {SYS_sendmmsg, "sendmmsg", Waiting::to_write, Operand::first},
    {SYS_sendfile, "sendfile", Waiting::to_write, Operand::first},
    {SYS_connect, "connect", Waiting::to_write, Operand::first},
    {SYS_poll, "poll", Waiting::for_event, Operand::poll_array},
    {SYS_ppoll, "ppoll", Waiting::for_event, Operand::poll_array},
    {SYS_select, "select", Waiting::for_event, Operand::select_sets},
    {SYS_pselect6, "pselect", Waiting::for_event, Operand::select_sets},
    {SYS_epoll_wait, "epoll_wait", Waiting::for_event, Operand::epoll_set},
    {SYS_epoll_pwait, "epoll_pwait", Waiting::for_event, Operand::epoll_set},
    {SYS_epoll_pwait2, "epoll_pwait2", Waiting::for_event, Operand::epoll_set},
    {SYS_io_uring_enter, "io_uring_enter", Waiting::for_event},
    {SYS_futex, "futex", Waiting::for_futex},
    {SYS_semop, "semop", Waiting::for_futex},
    {SYS_semtimedop, "semtimedop", Waiting::for_futex},
    {SYS_flock, "flock", Waiting::for_file_lock, Operand::first},
    {SYS_fcntl, "fcntl", Waiting::for_file_lock, Operand::first},  // no other command waits
    {SYS_wait4, "wait4", Waiting::for_child},
    {SYS_waitid, "waitid", Waiting::for_child},
    {SYS_vfork, "vfork", Waiting::for_child},
    {SYS_nanosleep, "nanosleep", Waiting::for_time},
    {SYS_clock_nanosleep, "clock_nanosleep", Waiting::for_time},
    {SYS_pause, "pause", Waiting::for_time},
    {SYS_rt_sigsuspend, "sigsuspend"},
    {SYS_rt_sigtimedwait, "sigtimedwait"},
    {SYS_sched_yield, "sched_yield"},
    {SYS_open, "open"},
    {SYS_openat, "openat"},
    {SYS_clone, "clone"},
    {SYS_kill, "kill"},
    {SYS_tgkill, "tgkill"},
    {SYS_ioctl, "ioctl", Waiting::other, Operand::first},
    {SYS_splice, "splice", Waiting::other, Operand::first},
    {SYS_fsync, "fsync", Waiting::other, Operand::first},
    {SYS_fdatasync, "fdatasync", Waiting::other, Operand::first},
});

const CallKind* kind_of(int64_t number) {
  const auto* kind = std::ranges::find(call_kinds, number, &CallKind::number);
  return kind != call_kinds.end() ? kind : nullptr;
}

// Kernel functions' names vary with the version and with inlining, so these are parts of them.
constexpr auto sleeping_places = std::to_array<std::pair<std::string_view, int64_t>>({
    {"pipe_write", SYS_write},
    {"pipe_read", SYS_read},
    {"tty_read", SYS_read},
    {"futex", SYS_futex},
    {"nanosleep", SYS_nanosleep},
    {"pause", SYS_pause},
    {"ep_poll", SYS_epoll_wait},
    {"epoll", SYS_epoll_wait},
    {"poll", SYS_poll},
    {"select", SYS_select},
    {"do_wait", SYS_wait4},
    {"lock_inode_wait", SYS_flock},
    {"setlk", SYS_fcntl},
    {"accept", SYS_accept},
    {"sk_wait_data", SYS_recvfrom},
    {"unix_stream_", SYS_recvfrom},
    {"wait_for_more_packets", SYS_recvfrom},
    {"sk_stream_wait_memory", SYS_sendto},
    {"sock_alloc_send", SYS_sendto},
});

std::optional<int64_t> call_sleeping_in(std::string_view function) {
  for (const auto& [part, call] : sleeping_places) {
    if (function.find(part) != std::string_view::npos) return call;
  }
  return std::nullopt;
}

// A timed wait that was stopped and continued shows as restart_syscall, with its own arguments.
int64_t restarted_call(pid_t pid, pid_t tid, const KernelEntry& entry) {
  if (const auto call = call_sleeping_in(read_proc(pid, tid, "wchan"))) return *call;
  const uint64_t second = entry.arguments[1];
  if (entry.arguments[0] < 4096) return SYS_clock_nanosleep;  // a clock, not an address
  const bool is_futex = second == FUTEX_WAIT_PRIVATE ||
                        ((second & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
                         static_cast<uint32_t>(entry.arguments[5]) == FUTEX_BITSET_MATCH_ANY);
  if (is_futex) return SYS_futex;
  return second > 0 && second <= most_polled ? SYS_poll : SYS_nanosleep;
}

std::set<int> descriptors_in(const KernelEntry& entry, Operand operand,
                             const ProcessMemory& memory) {
  const auto& arguments = entry.arguments;
  const int first = static_cast<int>(arguments[0]);
  std::set<int> fds;
  if (operand == Operand::first) {
    fds.insert(first);
  } else if (operand == Operand::poll_array) {
    const std::string array =
        memory.bytes(arguments[0], std::min(arguments[1], most_polled) * sizeof(pollfd));
    for (size_t at = 0; at + sizeof(pollfd) <= array.size(); at += sizeof(pollfd)) {
      pollfd polled{};
      std::memcpy(&polled, &array[at], sizeof polled);
      if (polled.fd >= 0) fds.insert(polled.fd);
    }
  } else if (operand == Operand::select_sets) {
    const int count = std::clamp<int>(first, 0, most_polled);
    for (const uint64_t set : {arguments[1], arguments[2], arguments[3]}) {
      const std::string bits = memory.bytes(set, (count + 7) / 8);
      for (int fd = 0; fd < count && fd / 8 < std::ssize(bits); ++fd) {
        if ((bits[fd / 8] >> fd % 8 & 1) != 0) fds.insert(fd);
      }
    }
  } else if (operand == Operand::epoll_set) {
    const std::string info = reports::read_file(proc_path(memory.pid(), "fdinfo", first));
    for (const std::string_view line : split_at(info, "\n")) {
      if (const auto fd = leading_number<int>(value_of(line, "tfd:"))) fds.insert(*fd);
    }
  }
  return fds;
}

// glibc waits on a mutex's first word while that is 2, and keeps the owner's id beside it.
std::optional<int> mutex_owner(pid_t pid, const KernelEntry& entry, const ProcessMemory& memory) {
  const auto operation = static_cast<int>(entry.arguments[1]);
  if ((operation & FUTEX_CMD_MASK) != FUTEX_WAIT || static_cast<int>(entry.arguments[2]) != 2)
    return std::nullopt;
  const auto mutex = memory.read<pthread_mutex_t>(entry.arguments[0]);
  if (!mutex || mutex->__data.__nusers == 0) return std::nullopt;
  const int owner = mutex->__data.__owner;
  const bool is_shared = (operation & FUTEX_PRIVATE_FLAG) == 0;
  return thread_status(is_shared ? owner : pid, owner) ? std::optional(owner) : std::nullopt;
}

// The descriptors on which a thread that sleeps in `function` could be waiting, one for each
// target.
std::map<std::string, Descriptor> candidates(pid_t pid, std::string_view function,
                                             DescriptorReader& descriptors) {
  std::map<std::string, Descriptor> found;
  for (const int fd : numbered_entries(proc_path(pid, "fd"))) {
    const auto descriptor = descriptors.describe(pid, fd);
    if (!descriptor) continue;
    bool fits = false;
    if (const auto level = pipe_level(pid, fd)) {
      const auto flags =
          leading_number<int>(value_of(reports::read_file(proc_path(pid, "fdinfo", fd)), "flags:"),
                              8)
              .value_or(0);
      const bool is_drained = (flags & O_ACCMODE) != O_WRONLY && level->level_bytes == 0;
      fits = (flags & O_NONBLOCK) == 0 && ((function.ends_with("pipe_write") && level->is_full) ||
                                           (function.ends_with("pipe_read") && is_drained));
    } else if (descriptor->kind == Descriptor::Kind::terminal) {
      fits = function.ends_with("tty_read") || function == "wait_woken";
    } else if (descriptor->target.starts_with("tcp") && !descriptor->listens) {
      fits = function == "wait_woken";
    }
    if (fits) found.emplace(descriptor->target, *descriptor);
  }
  return found;
}

}  // namespace

std::optional<KernelEntry> kernel_entry(pid_t pid, pid_t tid) {
  // "running", or the number, six arguments unless it is -1, the stack pointer and the counter.
  const std::string line = read_proc(pid, tid, "syscall");
  const auto fields = split_at(line);
  if (fields.size() != 3 && fields.size() != 9) return std::nullopt;
  const auto hex = [&](size_t at) { return leading_number<uint64_t>(fields[at], 16).value_or(0); };
  KernelEntry entry{.call = leading_number(fields[0]).value_or(-1),
                    .stack_pointer = hex(fields.size() - 2),
                    .program_counter = hex(fields.size() - 1)};
  for (size_t at = 1; at + 2 < fields.size(); ++at) entry.arguments[at - 1] = hex(at);
  return entry;
}

std::optional<SystemCall> describe_call(pid_t pid, pid_t tid, const KernelEntry& entry,
                                        const ProcessMemory& memory,
                                        DescriptorReader& descriptors) {
  if (entry.call < 0) return std::nullopt;
  const CallKind* kind =
      kind_of(entry.call == SYS_restart_syscall ? restarted_call(pid, tid, entry) : entry.call);
  if (kind == nullptr) return SystemCall{fmt::format("system call {}", entry.call)};

  SystemCall call{std::string(kind->name), kind->waiting};
  const std::set<int> fds = descriptors_in(entry, kind->operand, memory);
  for (const int fd : fds) {
    if (call.descriptors.size() == most_descriptors) break;
    if (auto descriptor = descriptors.describe(memory.pid(), fd))
      call.descriptors.push_back(std::move(*descriptor));
  }
  if (fds.empty() &&
      (kind->operand == Operand::poll_array || kind->operand == Operand::select_sets))
    call.waiting = Waiting::for_time;
  if (call.waiting == Waiting::for_file_lock) call.lock_holder = lock_holder(pid, *fds.begin());
  if (kind->number == SYS_futex) call.mutex_owner = mutex_owner(pid, entry, memory);
  return call;
}

std::optional<SystemCall> infer_call(pid_t pid, pid_t tid, DescriptorReader& descriptors) {
  const std::string function = read_proc(pid, tid, "wchan");
  if (function.empty() || function == "0") return std::nullopt;
  const CallKind* kind = kind_of(call_sleeping_in(function).value_or(-1));
  SystemCall call =
      kind != nullptr ? SystemCall{std::string(kind->name), kind->waiting} : SystemCall{function};
  if (call.waiting == Waiting::for_file_lock) call.lock_holder = lock_holder(pid, std::nullopt);
  // Newer kernels show wait_woken both for a terminal and for a TCP connection.
  if (call.name == "read" || call.name == "write" || function == "wait_woken") {
    const auto found = candidates(pid, function, descriptors);
    if (found.size() != 1) return call;
    const Descriptor& only = found.begin()->second;
    if (only.kind == Descriptor::Kind::terminal && only.is_standard_input)
      call = {"read", Waiting::to_read};
    call.descriptors = {only};
  }
  return call;
}

}  // namespace llmbench::harness
