#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace llmbench::harness {

// The control groups, v1 or v2, that a process was in when this was made.
class Cgroup {
 public:
  // /proc and /sys are sought below `root`.
  explicit Cgroup(pid_t pid, const std::filesystem::path& root = "/");

  // What is left under the tightest limit, or empty if there is none. The page cache counts as
  // room.
  std::optional<int64_t> room_for_bytes() const;
  std::optional<int64_t> room_for_threads() const;

  // The nearest file with an "oom_kill" line. It is the machine's if no group has one.
  std::filesystem::path oom_counter() const;

 private:
  std::filesystem::path root_;
  std::vector<std::filesystem::path> memory_;  // the process's own group, then those above it
  std::vector<std::filesystem::path> pids_;
};

}  // namespace llmbench::harness
