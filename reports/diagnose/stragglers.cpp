#include "reports/diagnose/stragglers.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/core.h>

namespace llmbench::reports {
namespace {

using trace::Op;

constexpr size_t most_calls_judged = 8192;
// Time between calls beyond this is taken for idleness.
constexpr int64_t longest_busy_gap_ns = 100'000'000;
constexpr int64_t least_lateness_ns = 100'000'000;

// The others let a root or a leaf run ahead.
bool needs_every_rank(Op op) {
  return op == Op::all_reduce || op == Op::all_gather || op == Op::reduce_scatter ||
         op == Op::all_to_all;
}

struct Arrival {
  int last_rank;
  int64_t lateness_ns;  // behind the last but one
  int64_t longest_wait_ns;
};

// The last to arrive spends the least time inside.
std::optional<Arrival> arrival_at(const Evidence& evidence, const CallIndex& index,
                                  const Call& call) {
  std::vector<std::pair<int64_t, int>> durations;
  for (const auto& [local, member] : evidence.communicators[call.communicator].members) {
    const Call* own = index.find(call.communicator, member.rank, call.seq);
    if (own == nullptr || own->duration_ns <= 0) return std::nullopt;
    durations.emplace_back(own->duration_ns, member.rank);
  }
  std::ranges::sort(durations);
  return Arrival{durations[0].second, durations[1].first - durations[0].first,
                 durations.back().first};
}

std::optional<Straggler> straggler_of(const Evidence& evidence, const CallIndex& index,
                                      Timeline calls, int64_t window_ns) {
  struct Lateness {
    int64_t total_ns = 0;
    int64_t worst_ns = 0;
  };
  std::map<int, Lateness> by_rank;
  int64_t all_lateness_ns = 0;
  int64_t gaps_ns = 0;
  int64_t waits_ns = 0;
  int64_t later_ns = calls.back()->called_ns;
  for (const Call* call : calls | std::views::reverse | std::views::take(most_calls_judged)) {
    if (calls.back()->called_ns - call->called_ns > window_ns) break;
    gaps_ns += std::clamp<int64_t>(std::exchange(later_ns, call->called_ns) - call->called_ns, 0,
                                   longest_busy_gap_ns);
    const auto arrival =
        needs_every_rank(call->signature.op) ? arrival_at(evidence, index, *call) : std::nullopt;
    if (!arrival) continue;
    Lateness& lateness = by_rank[arrival->last_rank];
    lateness.total_ns += arrival->lateness_ns;
    lateness.worst_ns = std::max(lateness.worst_ns, arrival->lateness_ns);
    all_lateness_ns += arrival->lateness_ns;
    waits_ns += arrival->longest_wait_ns;
  }
  for (const auto& [rank, lateness] : by_rank) {
    const auto total = static_cast<double>(lateness.total_ns);
    const double share = total / static_cast<double>(std::max(gaps_ns, waits_ns));
    const bool persists = lateness.total_ns >= std::max(least_lateness_ns, 2 * lateness.worst_ns);
    if (persists && share >= 0.25 && total >= 0.8 * static_cast<double>(all_lateness_ns))
      return Straggler{rank, share};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Straggler> find_straggler(const Evidence& evidence, const CallIndex& index,
                                        int64_t window_ns) {
  std::optional<Straggler> worst;
  for (int number = 0; number < std::ssize(evidence.communicators); ++number) {
    const auto& members = evidence.communicators[number].members;
    if (members.size() < 2) continue;
    const Timeline calls = index.timeline(number, members.begin()->second.rank);
    const auto found =
        calls.empty() ? std::nullopt : straggler_of(evidence, index, calls, window_ns);
    if (found && (!worst || found->share_of_time > worst->share_of_time)) worst = found;
  }
  return worst;
}

std::string describe(const Straggler& straggler) {
  return fmt::format(
      "Rank {} is a straggler: it is slow but advances, and the others spent about {:.0f}% of "
      "their working time waiting for it.",
      straggler.rank, 100 * straggler.share_of_time);
}

}  // namespace llmbench::reports
