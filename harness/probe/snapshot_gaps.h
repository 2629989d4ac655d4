#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace llmbench::harness {

// The processes of which something could not be seen, by the reason.
struct SnapshotGaps {
  using Pids = std::set<int64_t>;

  Pids gone;
  Pids untraceable;
  Pids unhaltable;  // though their memory could be read
  Pids late;        // to halt
  Pids unknown_python;
  Pids unfinished;
  std::set<std::string> unreadable_modules;

  // What is lacking, and how to get it.
  std::vector<std::string> sentences() const;
};

}  // namespace llmbench::harness
