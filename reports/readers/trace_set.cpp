#include "reports/readers/trace_set.h"

#include <algorithm>
#include <set>
#include <tuple>

#include <fmt/core.h>

namespace llmbench::reports {
namespace {

using trace::CommunicatorDefinition;

bool can_be_matched(const CommunicatorDefinition& communicator) {
  return communicator.identity != 0 && communicator.size <= trace::max_communicator_size &&
         communicator.rank >= 0 && communicator.rank < communicator.size;
}

// The first of the lane's largest communicators, which in most jobs is the one of all ranks.
const CommunicatorDefinition* widest_communicator(const TraceSet::Lane& lane) {
  const CommunicatorDefinition* widest = nullptr;
  for (const auto& [id, communicator] : lane.trace->communicators()) {
    if (communicator.lane == lane.index && can_be_matched(communicator) &&
        (widest == nullptr || communicator.size > widest->size)) {
      widest = &communicator;
    }
  }
  return widest;
}

}  // namespace

TraceSet::TraceSet(std::span<const std::filesystem::path> files, std::vector<std::string>& notes,
                   const Capture* capture) {
  for (const auto& file : files) {
    if (capture != nullptr && !capture->traces.contains(file.filename())) continue;
    if (!trace::peek_header(file)) {
      notes.push_back(
          fmt::format("{} is not a readable trace, and was skipped.", file.filename().string()));
      continue;
    }
    trace::Reader& trace = traces_.emplace_back(file);
    if (capture != nullptr)
      trace.forget_communicators_after(capture->traces.at(file.filename()).definition_bytes);
  }
  const auto process_of = [](const trace::Reader& trace) {
    return std::tuple(trace.host(), trace.header().pid, trace.header().clock.first.monotonic_ns);
  };
  std::ranges::sort(traces_, {}, process_of);
  const auto copies = std::ranges::unique(traces_, {}, process_of);
  traces_.erase(copies.begin(), copies.end());

  for (const trace::Reader& trace : traces_) {
    for (uint32_t lane = 0; lane < trace.header().lane_count; ++lane)
      lanes_.push_back({&trace, lane});
  }
  number_ranks(notes);
  number_communicators();
}

// The launcher's numbers if they tell the ranks apart, or else the widest communicator's.
void TraceSet::number_ranks(std::vector<std::string>& notes) {
  std::vector<std::pair<Lane*, const CommunicatorDefinition*>> ranks;
  for (Lane& lane : lanes_) {
    if (const auto* widest = widest_communicator(lane)) ranks.emplace_back(&lane, widest);
  }
  const auto try_numbers = [&](auto number_of) {
    std::set<int> taken;
    return std::ranges::all_of(ranks, [&](const auto& entry) {
      entry.first->rank = number_of(*entry.first, *entry.second);
      return *entry.first->rank >= 0 && taken.insert(*entry.first->rank).second;
    });
  };
  const bool numbered = try_numbers([](const Lane& lane, const auto&) {
                          return lane.trace->header().launcher_rank;
                        }) ||
                        try_numbers([](const Lane&, const auto& widest) { return widest.rank; });
  if (!numbered) {
    std::map<uint64_t, size_t> group_order;
    for (const auto& [lane, widest] : ranks)
      group_order.try_emplace(widest->identity, group_order.size());
    std::ranges::stable_sort(ranks, {}, [&](const auto& entry) {
      return std::pair(group_order.at(entry.second->identity), entry.second->rank);
    });
    int next = 0;
    for (const auto& [lane, widest] : ranks) lane->rank = next++;
    notes.push_back(fmt::format(
        "The traces hold {} jobs or groups whose rank numbers overlap, so they are numbered one "
        "after another. Each rank's pid is in report.json and in `llmbench dump`.",
        group_order.size()));
  }
  std::ranges::stable_sort(lanes_, {},
                           [](const Lane& lane) { return std::pair(!lane.rank, lane.rank); });
}

void TraceSet::number_communicators() {
  for (const Lane& lane : lanes_) {
    for (const auto& [id, communicator] : lane.trace->communicators()) {
      if (communicator.lane == lane.index && can_be_matched(communicator)) {
        communicator_numbers_.try_emplace(communicator.identity, communicator_numbers_.size());
      }
    }
  }
}

int TraceSet::communicator_number(const trace::Reader& trace, trace::DefinitionId id) const {
  const auto communicator = trace.communicators().find(id);
  if (communicator == trace.communicators().end() || !can_be_matched(communicator->second))
    return -1;
  return communicator_numbers_.at(communicator->second.identity);
}

}  // namespace llmbench::reports
