// What other processes' descriptors are.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "harness/probe/sockets.h"
#include "reports/model/snapshot.h"

namespace llmbench::harness {

// It keeps the socket tables that it has read, so it serves for one look.
class DescriptorReader {
 public:
  // Empty if it is not open. A pipe comes with its level, but not yet its holders.
  std::optional<reports::Descriptor> describe(pid_t pid, int fd);

 private:
  std::map<std::string, SocketTable> sockets_by_namespace_;
};

// For every pipe that a thread waits on, in one pass over the machine's descriptors.
void add_pipe_holders(reports::Snapshot& snapshot);

// Who holds the file lock for which `pid` waits, on `fd` if that is known.
std::optional<pid_t> lock_holder(pid_t pid, std::optional<int> fd);

}  // namespace llmbench::harness
