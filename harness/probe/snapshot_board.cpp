#include "harness/probe/snapshot_board.h"

#include <set>

#include <fmt/core.h>

#include "reports/model/wording.h"

namespace llmbench::harness {

void SnapshotBoard::post(const reports::Snapshot& snapshot, const NativeStacks& native) {
  const std::scoped_lock lock(mutex_);
  snapshot_ = snapshot;
  native_ = native;
}

void SnapshotBoard::post_name(const Site& site, Name name) {
  const std::scoped_lock lock(mutex_);
  names_[site] = std::move(name);
}

reports::Snapshot SnapshotBoard::read() {
  const std::scoped_lock lock(mutex_);
  reports::Snapshot snapshot = snapshot_;
  std::set<std::string_view> unfinished;
  for (auto& process : snapshot.processes) {
    for (auto& thread : process.threads) {
      for (const Site& site : native_[thread.tid]) {
        const Name& name = names_[site];
        if (!name.is_final) unfinished.insert(reports::file_name(site.module->path));
        for (reports::Frame frame : name.frames) {
          frame.module = site.module->path;
          frame.address = site.address;
          thread.native.push_back(std::move(frame));
        }
      }
    }
  }
  if (!unfinished.empty()) {
    snapshot.missing.push_back(
        fmt::format("Time ran out, so some native frames have only an address, in {}.",
                    reports::counted(unfinished.size(), "module")));
  }
  return snapshot;
}

}  // namespace llmbench::harness
