// Finding the processes and the traces of a server that llmbench did not start.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "harness/scenario/scenario.h"

namespace llmbench::harness {

struct ServerLocation {
  pid_t root = 0;
  std::vector<pid_t> processes;                 // the root and the ranks among them
  std::vector<pid_t> ranks;                     // those that have made calls
  std::optional<std::filesystem::path> traces;  // the folder that they write in
};

// For a scenario with `pid` or `traces`. Throws, naming the key that is wrong.
ServerLocation locate_server(const RunningServer& server);

// Likewise where it may have been restarted. A pid that was given as a number then counts only if
// neither the traces nor the port show the server, and a stale pid file is passed over.
ServerLocation locate_restarted_server(const RunningServer& server);

// The process of this machine that listens at the URL, if it is none of the location's.
std::optional<pid_t> stranger_at(const std::string& url, const ServerLocation& location);

// Empty unless `pid` is a file that holds one.
std::optional<pid_t> pid_in_file(const RunningServer& server);

}  // namespace llmbench::harness
