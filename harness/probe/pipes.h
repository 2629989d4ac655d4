// Other processes' pipes, named or not. Looking consumes nothing.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "reports/model/snapshot.h"

namespace llmbench::harness {

struct PipeLevel {
  uint64_t level_bytes = 0;
  // Writers block below this, since a short write is not split across the pipe's pages.
  uint64_t capacity_bytes = 0;
  bool is_full = false;  // a writer may block; known only from the end for writing
};

// Empty if the descriptor is not a pipe, or may not be opened.
std::optional<PipeLevel> pipe_level(pid_t pid, int fd);

// Of both ends, among all the processes that we may look at. It reads every descriptor on the
// machine, so ask for several pipes at once, by their links in /proc/PID/fd, such as "pipe:[4711]".
std::map<std::string, std::vector<reports::PipeHolder>> pipe_holders(
    const std::set<std::string>& links);
std::vector<reports::PipeHolder> pipe_holders(pid_t pid, int fd);

// The S_IFMT bits of what a path leads to, or 0. It never waits for a file server.
mode_t file_type(const std::string& path);

}  // namespace llmbench::harness
