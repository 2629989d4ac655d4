#include "reports/diagnose/calls.h"

#include <algorithm>

#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

constexpr size_t lead_up_length = 3;

uint64_t seq_of(const Call* call) {
  return call->seq;
}

}  // namespace

CallIndex::CallIndex(const Evidence& evidence) {
  for (const auto& [number, rank] : evidence.ranks) {
    for (const Call& call : rank.calls) {
      if (call.communicator >= 0 && call.seq > 0 && trace::is_collective(call.signature.op)) {
        timelines_[{call.communicator, number}].push_back(&call);
      }
    }
  }
  for (auto& [key, calls] : timelines_) {
    if (!std::ranges::is_sorted(calls, {}, seq_of)) std::ranges::stable_sort(calls, {}, seq_of);
  }
}

Timeline CallIndex::timeline(int communicator, int rank) const {
  const auto found = timelines_.find({communicator, rank});
  return found != timelines_.end() ? Timeline(found->second) : Timeline();
}

Timeline CallIndex::before(int communicator, int rank, uint64_t seq) const {
  const Timeline all = timeline(communicator, rank);
  return {all.begin(), std::ranges::lower_bound(all, seq, {}, seq_of)};
}

const Call* CallIndex::find(int communicator, int rank, uint64_t seq) const {
  const Timeline all = timeline(communicator, rank);
  const auto call = std::ranges::lower_bound(all, seq, {}, seq_of);
  return call != all.end() && (*call)->seq == seq ? *call : nullptr;
}

Finding finding_at(FindingKind kind, const Evidence& evidence, const CallIndex& index,
                   int communicator, uint64_t seq) {
  const Communicator& group = evidence.communicators.at(communicator);
  Finding finding{
      .kind = kind, .communicator = communicator, .communicator_size = group.size, .seq = seq};
  for (const auto& [local, member] : group.members) finding.involved.push_back(member.rank);
  std::ranges::sort(finding.involved);

  for (const int rank : finding.involved) {
    const Call* call = index.find(communicator, rank, seq);
    const auto signature = call != nullptr ? std::optional(call->signature) : std::nullopt;
    auto side = std::ranges::find(finding.sides, signature, &Side::call);
    if (side == finding.sides.end()) {
      side = finding.sides.insert(side, {.call = signature});
      if (call != nullptr) {
        side->stack = evidence.sites.at(call->site);
        side->range = evidence.ranges.at(call->range);
      }
    }
    side->ranks.push_back(rank);
  }
  std::ranges::stable_sort(finding.sides, std::greater(), [](const Side& side) {
    return std::pair(side.call.has_value(), side.ranks.size());
  });

  if (finding.sides.empty()) return finding;
  const Timeline earlier = index.before(communicator, finding.sides[0].ranks[0], seq);
  for (const Call* call : earlier.last(std::min(earlier.size(), lead_up_length))) {
    finding.lead_up.push_back({call->seq, call->signature});
  }
  return finding;
}

std::string place_of(const Evidence& evidence, const Call& call) {
  const Frame* site = call_site(evidence.sites.at(call.site), call.signature.op);
  return site != nullptr ? describe_place(*site) : "";
}

std::string describe_placed_call(const Evidence& evidence, const Call& call) {
  const std::string place = place_of(evidence, call);
  return describe_call(call.signature) + (place.empty() ? "" : " at " + place);
}

}  // namespace llmbench::reports
