#include "harness/watch/lookout.h"

#include <algorithm>
#include <utility>

#include "harness/probe/clocks.h"

namespace llmbench::harness {
namespace {

constexpr int64_t shortest_hint_period_ns = 500'000'000;
constexpr int64_t hints_in_a_stall = 12;

}  // namespace

Lookout::Advice Lookout::observe(std::span<const reports::ProcessExit> exits, bool server_stalls) {
  const auto stalled_before = std::exchange(stalled_, job_.stalled_ranks());
  const int lagging_before = std::exchange(lagging_, job_.lagging_communicators());
  const bool server_stalled_before = std::exchange(server_stalled_, server_stalls);
  Advice advice{.has_resumed = lagging_ < lagging_before ||
                               (server_stalled_before && !server_stalls) ||
                               (holds_a_stall_ ? job_.has_resumed()
                                               : !std::ranges::includes(stalled_, stalled_before))};
  if (advice.has_resumed) let_go();
  lost_a_rank_in_the_stall_ |= holds_a_stall_ && !exits.empty();
  watch_hints();
  advice.replaced = watch_failures(exits);
  if (lost_a_rank_in_the_stall_) return advice;

  const bool is_stalled = !stalled_.empty() || lagging_ > 0 || server_stalls;
  const bool has_changed = !exits.empty() || lagging_ > lagging_before ||
                           (server_stalls && !server_stalled_before) ||
                           !std::ranges::includes(stalled_before, stalled_);
  const bool is_due = undecided_ && (now_ns() - last_look_ns_) / patience_ >= stall_.count();
  const bool is_hinted = has_lasted(last_look_ns_) && has_lasted(hinted_since_ns_);
  // A front end may outlive all its ranks.
  advice.look = (is_stalled && (has_changed || is_due || is_hinted)) || has_lasted(failed_ns_);
  return advice;
}

void Lookout::looking() {
  undecided_ = true;
  last_look_ns_ = now_ns();
  failed_ns_.reset();
}

void Lookout::looked(reports::Verdict verdict, bool holds) {
  if (holds_a_stall_) patience_ *= 2;
  holds_a_stall_ = holds;
  undecided_ = holds || verdict == reports::Verdict::inconclusive;
  last_look_ns_ = now_ns();
}

void Lookout::start_afresh() {
  stalled_.clear();
  server_stalled_ = undecided_ = false;
  hinted_since_ns_ = failed_ns_ = std::nullopt;
}

void Lookout::let_go() {
  holds_a_stall_ = lost_a_rank_in_the_stall_ = false;
  patience_ = 1;
}

// A stall that no call shows, as when an idle rank is stopped, or an engine's own all-reduce hangs.
void Lookout::watch_hints() {
  const int64_t period_ns = std::max(shortest_hint_period_ns, stall_.count() / hints_in_a_stall);
  if (now_ns() - last_hint_ns_ < period_ns) return;
  last_hint_ns_ = now_ns();
  const bool hinted = job_.seems_lopsided() || job_.seems_obstructed();
  hinted_since_ns_ = hinted ? hinted_since_ns_.value_or(last_hint_ns_) : std::optional<int64_t>();
}

std::optional<std::set<pid_t>> Lookout::watch_failures(
    std::span<const reports::ProcessExit> exits) {
  const bool fails = std::ranges::any_of(exits, [](const auto& exit) { return exit.code != 0; });
  if (!fails && !failed_ns_) return std::nullopt;
  std::set<pid_t> ranks;
  for (const RankState& rank : job_.rank_states()) ranks.insert(rank.pid);
  if (!failed_ns_) {
    failed_ns_ = now_ns();
    ranks_at_failure_ = ranks;
    for (const reports::ProcessExit& exit : exits) ranks_at_failure_.insert(exit.pid);
  }
  if (std::ranges::includes(ranks_at_failure_, ranks)) return std::nullopt;
  failed_ns_.reset();
  return std::move(ranks_at_failure_);
}

bool Lookout::has_lasted(std::optional<int64_t> since_ns) const {
  return since_ns && now_ns() - *since_ns >= stall_.count();
}

}  // namespace llmbench::harness
