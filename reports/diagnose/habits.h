// What a job's past calls say that its next should be. Each function answers only when the past is
// unanimous, since a wrong culprit costs more than none.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "reports/diagnose/calls.h"

namespace llmbench::reports {

// Which of the `candidates` continues the pattern of `past`, and how often that was seen.
struct Expectation {
  size_t candidate;
  size_t precedents;
};
std::optional<Expectation> expected_call(Timeline past, std::span<const Signature> candidates);

// A rank came back to a call site sooner than it used to. Cycles may be of several kinds, as when
// some steps run as graphs, so the usual one is the latest of those that began most like this one
// and went on as its peers have.
struct Shortcut {
  const Call* last_visit;
  size_t usual_length;  // of the cycle, in collectives
  const Call* last_usual_call;
  const Call* omitted;  // what it would have called next, in the usual cycle
};
std::optional<Shortcut> find_shortcut(
    Timeline past, const Call& call,
    const std::function<bool(uint64_t seq, trace::Op)>& peers_called);

// A rank is back at a call that it has just made, and has had a broadcast but done no work since.
struct Relapse {
  const Call* last_visit;
  int root;           // of that broadcast, as a rank of the communicator
  size_t run_length;  // of the broadcasts and barriers that end its past
  bool is_first;      // it has not come round within the run before, as a heartbeat does
};
std::optional<Relapse> find_relapse(Timeline past, const Call& call);

// Since its last call on a communicator, a thread reached the point where it had always made the
// next one, and went on to one of its usual calls on another instead.
struct Detour {
  const Call* due;  // as it was made the last time
  const Call* made;
  size_t precedents;
};
std::optional<Detour> find_detour(const Rank& rank, int communicator);

}  // namespace llmbench::reports
