#include "harness/probe/descriptors.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fmt/format.h>

#include "harness/probe/pipes.h"
#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"
#include "reports/model/files.h"

namespace llmbench::harness {
namespace {

using reports::Descriptor;
using Kind = Descriptor::Kind;

Kind kind_of(const std::string& path, std::string_view link) {
  if (link.starts_with("/dev/pts/") || link.starts_with("/dev/tty") || link == "/dev/console")
    return Kind::terminal;
  if (link.starts_with("anon_inode:")) return Kind::other;
  switch (file_type(path)) {
    case S_IFIFO:
      return Kind::pipe;
    case S_IFSOCK:
      return Kind::socket;
    case S_IFREG:
    case S_IFDIR:
      return Kind::file;
    default:
      return Kind::other;
  }
}

// For a lock that belongs to an open file, whose taker /proc/locks omits or which outlived it.
std::optional<pid_t> other_locker_of(pid_t pid, int fd) {
  for (const auto& holder : pipe_holders(pid, fd)) {
    const std::string info = reports::read_file(proc_path(holder.pid, "fdinfo", holder.fd));
    if (holder.pid != pid && !value_of(info, "lock:").empty()) return holder.pid;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Descriptor> DescriptorReader::describe(pid_t pid, int fd) {
  const std::string path = proc_path(pid, "fd", fd);
  const std::string link = read_link(path);
  if (link.empty()) return std::nullopt;
  Descriptor descriptor{.fd = fd, .kind = kind_of(path, link), .target = link};
  descriptor.is_standard_input =
      fd == STDIN_FILENO || (fd > STDERR_FILENO && descriptor.kind != Kind::other &&
                             link == read_link(proc_path(pid, "fd/0")));
  if (descriptor.kind == Kind::pipe) {
    const auto level = pipe_level(pid, fd);
    descriptor.pipe =
        level ? reports::Pipe{level->level_bytes, level->capacity_bytes} : reports::Pipe{};
  } else if (descriptor.kind == Kind::socket) {
    const auto [table, is_new] =
        sockets_by_namespace_.try_emplace(read_link(proc_path(pid, "ns/net")));
    if (is_new) table->second = read_sockets(pid);
    if (const auto socket = table->second.find(link); socket != table->second.end()) {
      descriptor.target = socket->second.text();
      descriptor.listens = socket->second.listens;
    }
  }
  return descriptor;
}

void add_pipe_holders(reports::Snapshot& snapshot) {
  std::vector<Descriptor*> pipes;
  std::set<std::string> links;
  for (auto& process : snapshot.processes) {
    for (auto& thread : process.threads) {
      if (!thread.call) continue;
      for (Descriptor& descriptor : thread.call->descriptors) {
        if (!descriptor.pipe) continue;
        pipes.push_back(&descriptor);
        links.insert(descriptor.target);
      }
    }
  }
  auto holders = pipe_holders(links);
  for (Descriptor* descriptor : pipes) descriptor->pipe->holders = holders[descriptor->target];
}

std::optional<pid_t> lock_holder(pid_t pid, std::optional<int> fd) {
  struct statx info{};
  const bool has_inode = fd && statx(AT_FDCWD, proc_path(pid, "fd", *fd).c_str(),
                                     AT_STATX_DONT_SYNC, STATX_INO, &info) == 0;
  const std::string inode = has_inode ? fmt::format(":{}", info.stx_ino) : "";
  // Each lock is followed by those who wait for it:
  //   1: FLOCK  ADVISORY  WRITE 4311 08:01:77 0 EOF
  //   1: -> FLOCK  ADVISORY  WRITE 4312 08:01:77 0 EOF
  const std::string locks = reports::read_file("/proc/locks");
  std::optional<pid_t> holder;
  for (const std::string_view line : split_at(locks, "\n")) {
    const auto fields = split_at(line);
    if (fields.size() < 8) continue;
    if (fields[1] != "->") {
      holder = leading_number<pid_t>(fields[4]);
    } else if (leading_number<pid_t>(fields[5]) == pid && fields[6].ends_with(inode)) {
      if (holder > 0 && process_status(*holder)) return holder;
    }
  }
  return fd ? other_locker_of(pid, *fd) : std::nullopt;
}

}  // namespace llmbench::harness
