#include "reports/diagnose/idleness.h"

#include <algorithm>

namespace llmbench::reports {
namespace {

using trace::Op;

// No root takes this long between the calls of one step.
constexpr int64_t least_pause_ns = 1'000'000'000;

// The rank that the call takes data from, if it is a receive or another rank's broadcast.
std::optional<int> giver_of(const Evidence& evidence, int rank, const Call& call) {
  if ((call.signature.op != Op::broadcast && call.signature.op != Op::recv) ||
      call.communicator < 0)
    return std::nullopt;
  const auto& members = evidence.communicators[call.communicator].members;
  const auto giver = members.find(call.signature.peer);
  return giver != members.end() && giver->second.rank != rank ? std::optional(giver->second.rank)
                                                              : std::nullopt;
}

// A stage in the middle of a pipeline takes before it first gives, and cannot be awaiting a
// request.
bool may_start_steps(const Evidence& evidence, const Rank& rank) {
  const auto first = std::ranges::find_if(rank.calls, [](const Call& call) {
    return call.seq > 0 && trace::is_p2p(call.signature.op);
  });
  return rank.has_lost_calls || first == rank.calls.end() || first->group != 0 ||
         !giver_of(evidence, rank.number, *first);
}

// Whether the root has paused for work before another broadcast of the same loop, and never before
// this one, which is then a part of a step and not its start.
bool is_within_a_step(const CallIndex& index, const Wait& wait, const Rank& root) {
  const Call& call = *wait.call;
  if (call.signature.op != Op::broadcast || call.site == 0 || root.has_lost_calls) return false;
  const Timeline past = index.before(call.communicator, wait.rank, call.seq);
  const auto same_site = [&](const Call* other) { return other->site == call.site; };
  const auto last_visit = std::find_if(past.rbegin(), past.rend(), same_site);
  if (last_visit == past.rend()) return false;
  std::set<int> in_loop;
  for (const Call* later : Timeline(last_visit.base(), past.end())) in_loop.insert(later->site);

  int64_t here_ns = 0;
  int64_t elsewhere_ns = 0;
  for (const Call* received : past) {
    const Call* given = index.find(call.communicator, root.number, received->seq);
    if (received->signature.op != Op::broadcast || given == nullptr || given == root.calls.data())
      continue;
    const int64_t pause_ns = given->called_ns - (given - 1)->called_ns;
    if (same_site(received)) here_ns = std::max(here_ns, pause_ns);
    if (in_loop.contains(received->site)) elsewhere_ns = std::max(elsewhere_ns, pause_ns);
  }
  return elsewhere_ns >= least_pause_ns && here_ns < std::min(least_pause_ns, elsewhere_ns / 100);
}

}  // namespace

bool awaits_orders(const Evidence& evidence, const CallIndex& index, const Wait& wait) {
  const std::optional<int> giver = giver_of(evidence, wait.rank, *wait.call);
  return giver && wait.on.contains(*giver) &&
         !is_within_a_step(index, wait, evidence.ranks.at(*giver));
}

bool is_idle(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph) {
  const auto is_a_source = [&](int rank) {
    return may_start_steps(evidence, evidence.ranks.at(rank));
  };
  const std::vector<int> ends = graph.ends();
  return std::ranges::all_of(graph.waits(),
                             [&](const Wait& wait) { return awaits_orders(evidence, index, wait); }) &&
         graph.cycle().empty() && (ends.empty() || std::ranges::any_of(ends, is_a_source));
}

std::vector<int> ranks_holding_up(const Evidence& evidence, const CallIndex& index,
                                  const WaitGraph& graph) {
  std::vector<int> stuck;
  for (const Wait& wait : graph.waits()) {
    if (!awaits_orders(evidence, index, wait)) stuck.push_back(wait.rank);
  }
  std::vector<int> ends = graph.ends();
  if (stuck.empty()) return ends;
  std::set<int> reached = graph.reachable_from(stuck);
  reached.insert(stuck.begin(), stuck.end());
  std::erase_if(ends, [&](int rank) { return !reached.contains(rank); });
  return ends;
}

}  // namespace llmbench::reports
