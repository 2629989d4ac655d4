#include "reports/diagnose/habits.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace llmbench::reports {
namespace {

// Once may be chance.
constexpr size_t least_precedents = 2;
// How far back a call may take its count from.
constexpr size_t longest_echo = 8;

// Counts change from step to step with the batch, so patterns are sought in the rest.
Signature without_count(Signature call) {
  call.count = 0;
  return call;
}

// For each i, how many calls just before past[i] equal those at the end of `past`. This is the
// Z-algorithm, run backwards.
std::vector<size_t> context_lengths(Timeline past) {
  const size_t size = past.size();
  const auto from_end = [&](size_t back) {
    return without_count(past[size - 1 - back]->signature);
  };
  std::vector<size_t> z(size + 1);
  for (size_t shift = 1, left = 0, right = 0; shift < size; ++shift) {
    size_t& length = z[shift];
    if (shift < right) length = std::min(right - shift, z[shift - left]);
    while (shift + length < size && from_end(length) == from_end(shift + length)) ++length;
    if (shift + length > right) std::tie(left, right) = std::pair(shift, shift + length);
  }
  return {z.rbegin(), z.rend() - 1};
}

// The context reaches back to where each candidate was last called, and no further. A longer one
// would span whole requests, and read a pattern into lengths that only happened to repeat.
size_t widest_context(Timeline past, std::span<const Signature> candidates) {
  size_t widest = 1;
  for (const Signature& candidate : candidates) {
    const auto last = std::find_if(past.rbegin(), past.rend(), [&](const Call* call) {
      return without_count(call->signature) == without_count(candidate);
    });
    if (last != past.rend()) widest = std::max<size_t>(widest, last - past.rbegin() + 1);
  }
  return widest;
}

// Where the job stood as it does now, by the shortest context after which it always made the same
// kind of call. Empty if there is no such context.
std::vector<size_t> find_precedents(Timeline past, std::span<const Signature> candidates) {
  const std::vector<size_t> lengths = context_lengths(past);
  if (lengths.empty()) return {};
  const size_t best = std::ranges::max_element(lengths) - lengths.begin();
  size_t needed = 1;
  for (size_t i = 0; i < past.size(); ++i) {
    if (without_count(past[i]->signature) != without_count(past[best]->signature)) {
      needed = std::max(needed, lengths[i] + 1);
    }
  }
  // If just one candidate is known at all, any context may vouch for it.
  const auto is_known = [&](const Signature& candidate) {
    return std::ranges::any_of(past, [&](const Call* call) {
      return without_count(call->signature) == without_count(candidate);
    });
  };
  const bool same_kind = std::ranges::all_of(candidates, [&](const Signature& candidate) {
    return without_count(candidate) == without_count(candidates[0]);
  });
  if (!same_kind && std::ranges::count_if(candidates, is_known) > 1 &&
      needed > widest_context(past, candidates)) {
    return {};
  }
  std::vector<size_t> precedents;
  for (size_t i = 0; i < past.size(); ++i) {
    if (lengths[i] >= needed) precedents.push_back(i);
  }
  return precedents;
}

// The count is predictable if it always echoed that of a call just before, or never changed.
std::optional<uint64_t> expected_count(Timeline past, std::span<const size_t> precedents) {
  const auto count = [&](size_t i) { return past[i]->signature.count; };
  for (size_t lag = 1; lag <= longest_echo; ++lag) {
    const auto echoes = [&](size_t i) { return i < lag || count(i) == count(i - lag); };
    if (precedents.back() >= lag && std::ranges::all_of(precedents, echoes)) {
      return count(past.size() - lag);
    }
  }
  const auto unchanged = [&](size_t i) { return count(i) == count(precedents[0]); };
  if (std::ranges::all_of(precedents, unchanged)) return count(precedents[0]);
  return std::nullopt;
}

}  // namespace

std::optional<Expectation> expected_call(Timeline past, std::span<const Signature> candidates) {
  const std::vector<size_t> precedents = find_precedents(past, candidates);
  if (precedents.size() < least_precedents) return std::nullopt;

  std::vector<size_t> fitting;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (without_count(candidates[i]) == without_count(past[precedents[0]]->signature)) {
      fitting.push_back(i);
    }
  }
  if (fitting.size() > 1) {
    const std::optional<uint64_t> count = expected_count(past, precedents);
    std::erase_if(fitting, [&](size_t i) { return candidates[i].count != count; });
  }
  if (fitting.size() != 1) return std::nullopt;
  return Expectation{fitting[0], precedents.size()};
}

std::optional<Shortcut> find_shortcut(
    Timeline past, const Call& call,
    const std::function<bool(uint64_t seq, trace::Op)>& peers_called) {
  if (call.site == 0) return std::nullopt;
  const auto site_of = [](const Call* visit) { return visit->site; };
  // Takes the last cycle off `past`. Empty if there is none.
  const auto pop_cycle = [&] {
    const auto visit = std::ranges::find(past.rbegin(), past.rend(), call.site, site_of);
    const Timeline cycle = past.last(visit == past.rend() ? 0 : visit - past.rbegin() + 1);
    past = past.first(past.size() - cycle.size());
    return cycle;
  };

  const Timeline current = pop_cycle();
  std::optional<Shortcut> best;
  for (Timeline usual = pop_cycle(); !usual.empty(); usual = pop_cycle()) {
    if (usual.size() <= current.size()) continue;
    const auto parting = std::ranges::mismatch(current, usual, {}, site_of, site_of);
    const Shortcut found{current[0], usual.size(), parting.in1[-1], *parting.in2};
    if ((!best || found.last_usual_call->seq > best->last_usual_call->seq) &&
        peers_called(found.last_usual_call->seq + 1, found.omitted->signature.op)) {
      best = found;
    }
  }
  return best;
}

std::optional<Relapse> find_relapse(Timeline past, const Call& call) {
  const auto is_broadcast = [](const Call* other) {
    return other->signature.op == trace::Op::broadcast;
  };
  const auto run_end = std::find_if(past.rbegin(), past.rend(), [&](const Call* other) {
    return !is_broadcast(other) && other->signature.op != trace::Op::barrier;
  });
  const auto repeated = [&](const Call* other) {
    return other->site == call.site && other->signature == call.signature;
  };
  const auto last = std::find_if(past.rbegin(), run_end, repeated);
  if (last == run_end) return std::nullopt;
  const auto order = std::find_if(last.base() - 1, past.end(), is_broadcast);
  if (order == past.end()) return std::nullopt;
  return Relapse{*last, (*order)->signature.peer, static_cast<size_t>(run_end - past.rbegin()),
                 std::none_of(last + 1, run_end, repeated)};
}

std::optional<Detour> find_detour(const Rank& rank, int communicator) {
  const auto is_on_it = [&](const Call& call) {
    return call.seq > 0 && call.communicator == communicator;
  };
  const auto last = std::find_if(rank.calls.rbegin(), rank.calls.rend(), is_on_it);
  if (last == rank.calls.rend()) return std::nullopt;
  // Each stretch starts with a call on the communicator, and holds those on others that follow.
  std::vector<std::vector<const Call*>> stretches;
  for (const Call& call : rank.calls) {
    if (call.seq == 0 || call.thread != last->thread) continue;
    if (is_on_it(call)) stretches.emplace_back();
    if (!stretches.empty()) stretches.back().push_back(&call);
  }

  const auto step = [](const Call* call) {
    return std::tuple(call->communicator, call->signature.op, call->site);
  };
  const std::vector<const Call*>& current = stretches.back();
  std::optional<Detour> detour;
  size_t longest = 1;  // that any earlier stretch has in common with the current one
  bool is_unanimous = true;
  for (size_t i = 0; i + 1 < stretches.size(); ++i) {
    const auto [ours, theirs] = std::ranges::mismatch(current, stretches[i], {}, step, step);
    if (ours == current.end()) return std::nullopt;
    const size_t shared = ours - current.begin();
    if (shared < longest) continue;
    if (shared > longest) {
      longest = shared;
      detour.reset();
      is_unanimous = true;
    }
    const Call* next = stretches[i + 1][0];
    is_unanimous &= theirs == stretches[i].end() && (!detour || step(next) == step(detour->due));
    detour = Detour{next, *ours, detour ? detour->precedents + 1 : 1};
  }
  if (!detour || !is_unanimous || detour->precedents < least_precedents) return std::nullopt;
  // A call that is new may be one that all should have made, as a first checkpoint's is.
  const auto is_alike = [&](const Call& call) { return step(&call) == step(detour->made); };
  return std::any_of(rank.calls.data(), detour->made, is_alike) ? detour : std::nullopt;
}

}  // namespace llmbench::reports
