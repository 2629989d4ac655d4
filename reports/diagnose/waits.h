#pragma once

#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "reports/diagnose/calls.h"
#include "reports/diagnose/rank_set.h"

namespace llmbench::reports {

// A call that fails sooner than this did not time out.
constexpr int64_t shortest_timeout_ns = 900'000'000;

// A call that a rank is stuck in, and whom it needs.
struct Wait {
  int rank;
  const Call* call;
  RankSet on;        // ranks that have not made or not started the matching call
  UnseenSet unseen;  // members, by their rank in the communicator, that left no evidence
};

// The rank's last call that created this communicator or split it. Null if there is none.
const Call* last_creation(const Rank& rank, int communicator);

// Who waits for whom, across communicators, sends and receives.
class WaitGraph {
 public:
  WaitGraph(const Evidence& evidence, const CallIndex& index);

  // Each rank's oldest unfinished calls: those that nothing else on their stream holds up.
  const std::vector<Wait>& waits() const { return waits_; }

  // Ranks that others wait for, and that wait for nobody.
  std::vector<int> ends() const { return ends_; }
  // Ranks that wait, through others, for themselves, and for nobody outside their cycle.
  std::vector<int> cycle() const { return cycle_; }

  // The first wait for `rank`, or of `rank`. Null if there is none.
  const Wait* wait_for(int rank) const;
  const Wait* wait_of(int rank) const;
  // Every rank that waits, or is waited for.
  std::vector<int> involved() const;

  // Pairs of a rank and a communicator on which one of `ranks` waits for it directly.
  std::set<std::pair<int, int>> awaited_by(std::span<const int> ranks) const;
  // Those that any of `ranks` waits for, directly or through others.
  std::set<int> reachable_from(std::vector<int> ranks) const;

 private:
  std::span<const Wait> waits_of(int rank) const;

  std::vector<Wait> waits_;              // in order of rank
  std::map<int, size_t> first_waiting_;  // for each rank that is waited for, as an index of waits_
  std::vector<int> ends_;
  std::vector<int> cycle_;
};

// A finding about the call that `wait` is stuck in.
Finding finding_about(FindingKind kind, const Evidence& evidence, const CallIndex& index,
                      const WaitGraph& graph, const Wait& wait);

}  // namespace llmbench::reports
