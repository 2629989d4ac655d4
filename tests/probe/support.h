#pragma once

#include "harness/probe/process.h"
#include "harness/probe/snapshot.h"
#include "harness/probe/thread_image.h"
#include "tests/support/process.h"

namespace llmbench::harness {

inline const std::filesystem::path programs = test::build_dir / "tests" / "probe";
// Long enough for a loaded machine. It returns as soon as it is done.
inline constexpr SnapshotOptions patient{.interval = std::chrono::milliseconds(200),
                                         .budget = std::chrono::minutes(1)};

inline Deadline in_a_minute() {
  return std::chrono::steady_clock::now() + std::chrono::minutes(1);
}

inline char state_of(pid_t pid) {
  return process_status(pid).value().state;
}

}  // namespace llmbench::harness
