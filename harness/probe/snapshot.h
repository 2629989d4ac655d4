// Looks at running processes from outside, and leaves them able to carry on.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <span>
#include <vector>

#include "reports/model/snapshot.h"

namespace llmbench::harness {

struct SnapshotOptions {
  std::chrono::milliseconds interval{500};  // between the two looks
  std::chrono::milliseconds budget{2000};   // for everything, the interval included
};

// What vanished, was refused or took too long is told in `missing`.
//
// It reaps nothing. But it traces running threads for a moment, so if another thread of the caller
// is in waitpid meanwhile, that must pass over statuses for which WIFSTOPPED holds.
reports::Snapshot take_snapshot(std::span<const pid_t> pids, const SnapshotOptions& options = {});

// The process and its descendants and, if it is a rank, its launcher and the other ranks. Never the
// caller. Empty if there is no such process.
std::vector<pid_t> job_of(pid_t pid);

}  // namespace llmbench::harness
