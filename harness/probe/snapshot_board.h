#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "harness/probe/modules.h"
#include "reports/model/snapshot.h"

namespace llmbench::harness {

// A process that is stuck in the kernel can block whoever reads its memory, and libdw cannot be
// interrupted. So another thread does the looking, and posts here what it has so far.
class SnapshotBoard {
 public:
  using NativeStacks = std::map<pid_t, std::vector<Site>>;  // by thread

  struct Name {
    reports::Stack frames{reports::Frame{}};
    bool is_final = false;
  };

  void post(const reports::Snapshot& snapshot, const NativeStacks& native);
  void post_name(const Site& site, Name name);

  // With its native stacks, named as far as they have been.
  reports::Snapshot read();

 private:
  std::mutex mutex_;
  reports::Snapshot snapshot_;
  NativeStacks native_;
  std::map<Site, Name> names_;
};

}  // namespace llmbench::harness
