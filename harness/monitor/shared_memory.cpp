#include "harness/monitor/shared_memory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "harness/probe/clocks.h"
#include "harness/probe/proc_files.h"

namespace llmbench::harness {
namespace {

// The device alone would not do where /dev/shm is a plain folder of a larger file system.
bool mentions_shared_memory(std::string_view text) {
  return text.find("/dev/shm/") != std::string_view::npos;
}

// As in PyTorch's "torch_4312_2046893101_0". Short pids would match counters by chance.
bool is_named_after(std::string_view name, std::span<const pid_t> pids) {
  return std::ranges::any_of(split_at(name, "_-."), [&](std::string_view word) {
    const pid_t number = leading_number<pid_t>(word).value_or(0);
    return number >= 1000 && word == std::to_string(number) && std::ranges::count(pids, number) > 0;
  });
}

}  // namespace

std::optional<reports::SharedMemory> SharedMemoryArea::measure(std::span<const pid_t> pids) {
  locate(pids);
  struct statvfs space{};
  if (!folder_ || fstatvfs(dirfd(folder_.get()), &space) != 0) return std::nullopt;
  const int64_t time_ns = now_ns();
  const std::pair<uint64_t, uint64_t> state{space.f_bfree, space.f_ffree};
  const bool stood_still = state == claims_.free_blocks_and_inodes;
  if (!stood_still || time_ns > claims_.good_until_ns) {
    // A new file may not have its size yet, so only a second look is trusted.
    constexpr int64_t lifetime_ns = 2'000'000'000;
    claims_ = {state, claimed_bytes(pids, std::max<uint64_t>(space.f_frsize, 1)),
               stood_still ? time_ns + lifetime_ns : 0};
  }
  return reports::SharedMemory{time_ns, space.f_blocks * space.f_frsize,
                               space.f_bavail * space.f_frsize, claims_.bytes};
}

uint64_t SharedMemoryArea::claimed_bytes(std::span<const pid_t> pids, uint64_t page_bytes) {
  Sizes sizes;
  // In this order, since a mapping gives only the least that a file's size can be.
  for (const pid_t pid : pids) add_mapped_files(pid, sizes);
  for (const pid_t pid : pids) add_open_files(pid, sizes);
  add_named_files(pids, sizes);
  uint64_t pages = 0;
  for (const auto& [file, bytes] : sizes) pages += (bytes + page_bytes - 1) / page_bytes;
  return pages * page_bytes;
}

// A launcher may stay outside the namespace of its ranks, so a mount other than ours wins.
void SharedMemoryArea::locate(std::span<const pid_t> pids) {
  struct stat ours{};
  stat("/dev/shm", &ours);
  std::string chosen;
  dev_t device = 0;
  for (const pid_t pid : pids) {
    std::string path = proc_path(pid, "root/dev/shm");
    struct stat seen{};
    if (stat(path.c_str(), &seen) != 0) continue;
    if (seen.st_dev == ours.st_dev && (folder_ || !chosen.empty())) continue;
    if (folder_ && seen.st_dev == device_) return;
    chosen = std::move(path);
    device = seen.st_dev;
  }
  DIR* folder = chosen.empty() ? nullptr : opendir(chosen.c_str());
  if (folder == nullptr) return;
  folder_.reset(folder);
  device_ = device;
  is_private_ = device != ours.st_dev;
  named_.clear();
  forget_claims();
}

// Lines read "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH", all hexadecimal but the inode.
void SharedMemoryArea::add_mapped_files(pid_t pid, Sizes& sizes) const {
  const std::string maps = read_proc(pid, "maps");
  for (const std::string_view line : split_at(maps, "\n")) {
    if (!mentions_shared_memory(line)) continue;
    const std::vector<std::string_view> fields = split_at(line, " ");
    if (fields.size() < 6) continue;
    const auto hex = [](std::string_view text) {
      return leading_number<uint64_t>(text, 16).value_or(0);
    };
    const auto pair = [&](std::string_view text, char separator) {
      return std::pair(hex(text), hex(text.substr(text.find(separator) + 1)));
    };
    if (pair(fields[3], ':') != std::pair<uint64_t, uint64_t>(major(device_), minor(device_)))
      continue;
    const auto [start, end] = pair(fields[0], '-');
    uint64_t& size = sizes[leading_number<ino_t>(fields[4]).value_or(0)];
    size = std::max(size, hex(fields[2]) + end - start);
  }
}

void SharedMemoryArea::add_open_files(pid_t pid, Sizes& sizes) const {
  for (const int fd : numbered_entries(proc_path(pid, "fd"))) {
    const std::string link = proc_path(pid, "fd", fd);
    struct stat file{};
    // The link first: stat could block on a file of a network mount.
    if (mentions_shared_memory(read_link(link)) && stat(link.c_str(), &file) == 0 &&
        file.st_dev == device_ && S_ISREG(file.st_mode)) {
      sizes[file.st_ino] = file.st_size;
    }
  }
}

void SharedMemoryArea::add_named_files(std::span<const pid_t> pids, Sizes& sizes) {
  std::set<ino_t> named;
  rewinddir(folder_.get());
  while (const dirent* entry = readdir(folder_.get())) {
    const bool is_the_jobs =
        is_private_ || sizes.contains(entry->d_ino) || named_.contains(entry->d_ino);
    struct stat file{};
    if ((is_the_jobs || is_named_after(entry->d_name, pids)) &&
        fstatat(dirfd(folder_.get()), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(file.st_mode) && (is_the_jobs || file.st_mtime >= job_started_)) {
      sizes[file.st_ino] = file.st_size;
      named.insert(file.st_ino);
    }
  }
  named_ = std::move(named);
}

}  // namespace llmbench::harness
