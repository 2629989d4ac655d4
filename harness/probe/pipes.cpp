#include "harness/probe/pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"

namespace llmbench::harness {
namespace {

// A descriptor's link has the permissions with which it was opened.
mode_t access_of(const std::string& link) {
  struct stat info{};
  return lstat(link.c_str(), &info) == 0 ? info.st_mode : 0;
}

}  // namespace

mode_t file_type(const std::string& path) {
  struct statx info{};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE, &info) != 0) return 0;
  return info.stx_mode & S_IFMT;
}

std::optional<PipeLevel> pipe_level(pid_t pid, int fd) {
  const std::string link = proc_path(pid, "fd", fd);
  // Pinned first, since the number may be reused for a device, and opening one can have effects.
  const OwnedFd pinned(open(link.c_str(), O_PATH | O_CLOEXEC));
  const std::string own_link = "/proc/self/fd/" + std::to_string(pinned.get());
  if (!pinned || file_type(own_link) != S_IFIFO) return std::nullopt;

  // The same end as the process holds: the other could put off its EOF or its EPIPE.
  const bool writes = (access_of(link) & S_IWUSR) != 0;
  const OwnedFd end(
      open(own_link.c_str(), (writes ? O_WRONLY : O_RDONLY) | O_NONBLOCK | O_CLOEXEC));
  int level = 0;
  const int capacity = fcntl(end.get(), F_GETPIPE_SZ);
  if (capacity < 0 || ioctl(end.get(), FIONREAD, &level) != 0) return std::nullopt;
  pollfd room{.fd = end.get(), .events = POLLOUT};
  return PipeLevel{static_cast<uint64_t>(level), static_cast<uint64_t>(capacity),
                   writes && poll(&room, 1, 0) == 0};
}

std::map<std::string, std::vector<reports::PipeHolder>> pipe_holders(
    const std::set<std::string>& links) {
  std::map<std::string, std::vector<reports::PipeHolder>> holders;
  if (links.empty()) return holders;
  for (const pid_t pid : numbered_entries("/proc")) {
    for (const int fd : numbered_entries(proc_path(pid, "fd"))) {
      const std::string path = proc_path(pid, "fd", fd);
      const std::string link = read_link(path);
      if (!links.contains(link)) continue;
      const mode_t access = access_of(path);
      const std::string name = process_name(pid);
      if ((access & S_IRUSR) != 0) holders[link].push_back({pid, name, fd, true});
      if ((access & S_IWUSR) != 0) holders[link].push_back({pid, name, fd, false});
    }
  }
  return holders;
}

std::vector<reports::PipeHolder> pipe_holders(pid_t pid, int fd) {
  const std::string link = read_link(proc_path(pid, "fd", fd));
  if (link.empty()) return {};
  return pipe_holders({link})[link];
}

}  // namespace llmbench::harness
