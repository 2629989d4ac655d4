#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "reports/model/evidence.h"
#include "reports/model/report.h"

namespace llmbench::reports {

// A rank's collectives on one communicator, in order of seq.
using Timeline = std::span<const Call* const>;

// Finds collectives by communicator, rank and sequence number.
class CallIndex {
 public:
  explicit CallIndex(const Evidence& evidence);

  Timeline timeline(int communicator, int rank) const;
  // The part of the timeline before `seq`.
  Timeline before(int communicator, int rank, uint64_t seq) const;
  // Null if the rank has not made it, or the trace no longer holds it.
  const Call* find(int communicator, int rank, uint64_t seq) const;

 private:
  std::map<std::pair<int, int>, std::vector<const Call*>> timelines_;
};

// A finding about one collective: the communicator's ranks grouped by the call that each made, the
// largest group first, and the calls that led up to it.
Finding finding_at(FindingKind kind, const Evidence& evidence, const CallIndex& index,
                   int communicator, uint64_t seq);

// "model.py:88", or empty if it is not known.
std::string place_of(const Evidence& evidence, const Call& call);
// "AllReduce (4096 × bf16, sum) at model.py:88"
std::string describe_placed_call(const Evidence& evidence, const Call& call);

}  // namespace llmbench::reports
