#include "reports/diagnose/waits.h"

#include <algorithm>
#include <utility>

#include "reports/diagnose/wait_finder.h"

namespace llmbench::reports {
namespace {

// Goes through many sets, without going through any part of a lineup twice.
class Sweep {
 public:
  template <typename Visit>
  void add(const RankSet& set, const Visit& visit) {
    for (const RankSet::Prefix& prefix : set.prefixes()) {
      for (size_t& passed = passed_[prefix.lineup.get()]; passed < prefix.length; ++passed)
        visit(prefix.ranks()[passed]);
    }
  }

 private:
  std::map<const Lineup*, size_t> passed_;
};

}  // namespace

const Call* last_creation(const Rank& rank, int communicator) {
  const auto call = std::find_if(rank.calls.rbegin(), rank.calls.rend(), [&](const Call& each) {
    return each.communicator == communicator && trace::creates_communicator(each.signature.op);
  });
  return call != rank.calls.rend() ? &*call : nullptr;
}

WaitGraph::WaitGraph(const Evidence& evidence, const CallIndex& index)
    : waits_(find_waits(evidence, index)) {
  drop_waits_past_a_graph(evidence, index, waits_);
  if (evidence.stalled()) drop_waits_that_will_end(evidence, waits_);
  Sweep sweep;
  for (size_t i = 0; i < waits_.size(); ++i)
    sweep.add(waits_[i].on, [&](int rank) { first_waiting_.try_emplace(rank, i); });
  for (const auto& [rank, first] : first_waiting_) {
    if (std::ranges::all_of(waits_of(rank), &RankSet::empty, &Wait::on)) ends_.push_back(rank);
  }
  cycle_ = find_closed_cycle(waits_);
}

std::span<const Wait> WaitGraph::waits_of(int rank) const {
  return std::ranges::equal_range(waits_, rank, {}, &Wait::rank);
}

std::set<std::pair<int, int>> WaitGraph::awaited_by(std::span<const int> ranks) const {
  std::set<std::pair<int, int>> awaited;
  std::map<int, Sweep> sweeps;  // by communicator
  for (const int rank : ranks) {
    for (const Wait& wait : waits_of(rank)) {
      const int communicator = wait.call->communicator;
      sweeps[communicator].add(wait.on, [&](int peer) { awaited.emplace(peer, communicator); });
    }
  }
  return awaited;
}

std::set<int> WaitGraph::reachable_from(std::vector<int> ranks) const {
  std::set<int> reached;
  std::set<int> followed;
  Sweep sweep;
  for (std::vector<int> frontier = std::move(ranks); !frontier.empty();) {
    const int rank = frontier.back();
    frontier.pop_back();
    if (!followed.insert(rank).second) continue;
    for (const Wait& wait : waits_of(rank)) {
      sweep.add(wait.on, [&](int other) {
        if (reached.insert(other).second) frontier.push_back(other);
      });
    }
  }
  return reached;
}

const Wait* WaitGraph::wait_for(int rank) const {
  const auto first = first_waiting_.find(rank);
  return first != first_waiting_.end() ? &waits_[first->second] : nullptr;
}

const Wait* WaitGraph::wait_of(int rank) const {
  const std::span<const Wait> own = waits_of(rank);
  return own.empty() ? nullptr : own.data();
}

std::vector<int> WaitGraph::involved() const {
  std::set<int> ranks(ends_.begin(), ends_.end());
  for (const Wait& wait : waits_) ranks.insert(wait.rank);
  return {ranks.begin(), ranks.end()};
}

Finding finding_about(FindingKind kind, const Evidence& evidence, const CallIndex& index,
                      const WaitGraph& graph, const Wait& wait) {
  const Call& call = *wait.call;
  Finding finding = trace::is_collective(call.signature.op)
                        ? finding_at(kind, evidence, index, call.communicator, call.seq)
                        : finding_on(kind, evidence, call.communicator);
  finding.involved = graph.involved();
  return finding;
}

}  // namespace llmbench::reports
