#include "reports/diagnose/short_silence.h"

#include <algorithm>

#include <fmt/core.h>

#include "reports/diagnose/activity.h"
#include "reports/diagnose/exceptions.h"
#include "reports/diagnose/idleness.h"
#include "reports/diagnose/seconds.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

// Any rank may once compute for this long, as in compiling or collecting garbage.
constexpr int64_t longest_odd_job_ns = 10'000'000'000;

// Empty unless some part was captured at a request to stop.
std::optional<int64_t> silence_at_stop(const Evidence& evidence) {
  std::optional<int64_t> silence_ns;
  for (int part = 0; part < evidence.part_count(); ++part) {
    const std::optional<Capture>& capture = evidence.run_of(part).capture;
    if (capture && capture->short_silence_ns)
      silence_ns = std::max(silence_ns.value_or(0), *capture->short_silence_ns);
  }
  return silence_ns;
}

// The longest that it has spent between the end of a call at the site of its last, and its next
// call. Empty if it has never gone on from there.
std::optional<int64_t> longest_pause_here(const Rank& rank) {
  std::optional<int64_t> longest_ns;
  for (size_t next = 1; next < rank.calls.size(); ++next) {
    const Call& call = rank.calls[next - 1];
    if (call.site != rank.calls.back().site) continue;
    const int64_t pause_ns = rank.calls[next].called_ns - call.called_ns - call.duration_ns;
    longest_ns = std::max(longest_ns.value_or(0), pause_ns);
  }
  return longest_ns;
}

bool may_be_slow(const Evidence& evidence, const Rank& rank, int64_t silence_ns) {
  const ProcessSnapshot* process = process_of(evidence, rank);
  if (rank.exit || fatal_error_of(evidence, rank) ||
      (process != nullptr && obstruction_of(*process)))
    return false;
  const std::optional<Activity> activity = activity_of(evidence, rank);
  const bool computes =
      activity && activity->cause && activity->cause->kind == CauseKind::busy_loop;
  if (computes && silence_ns < longest_odd_job_ns) return true;
  if (const auto pause_ns = longest_pause_here(rank)) return *pause_ns >= silence_ns / 2;
  // It has not been here before, so only what it does can tell.
  return computes || !activity || !activity->cause;
}

// Whether such a call is a wait for work shows only in what the awaited rank does.
bool may_be_a_roll_call(const Evidence& evidence, const WaitGraph& graph, const Rank& awaited) {
  const Wait* wait = graph.wait_for(awaited.number);
  return process_of(evidence, awaited) == nullptr && !awaited.exit && wait != nullptr &&
         wait->call->signature.count <= 1;
}

bool was_moving_at_stop(const Evidence& evidence, int number) {
  const Rank& rank = evidence.ranks.at(number);
  if (!rank.advancing || rank.part == no_part) return false;
  const std::optional<Capture>& capture = evidence.run_of(rank.part).capture;
  return capture && (capture->ending == Ending::interrupted || capture->short_silence_ns);
}

}  // namespace

bool was_under_way(const Evidence& evidence, const Wait& wait) {
  if (!evidence.run || (!evidence.run->asked_to_stop && evidence.part_count() == 1)) return false;
  const auto moves = [&](int rank) { return was_moving_at_stop(evidence, rank); };
  if (moves(wait.rank)) return true;
  if (!wait.on.empty()) return std::all_of(wait.on.begin(), wait.on.end(), moves);
  return wait.call->communicator >= 0 &&
         std::ranges::any_of(evidence.communicators[wait.call->communicator].members,
                             [&](const auto& member) { return moves(member.second.rank); });
}

std::optional<std::string> excuse_short_silence(const Evidence& evidence, const CallIndex& index,
                                                const WaitGraph& graph,
                                                const std::vector<int>& ends) {
  const std::optional<int64_t> silence_ns = silence_at_stop(evidence);
  if (!silence_ns || ends.empty() || is_idle(evidence, index, graph)) return std::nullopt;
  const bool is_short = seconds(*silence_ns) < evidence.run->manifest.stall_s;
  const auto is_excused = [&](int number) {
    const Rank& rank = evidence.ranks.at(number);
    return may_be_a_roll_call(evidence, graph, rank) ||
           (is_short && may_be_slow(evidence, rank, *silence_ns));
  };
  if (!std::ranges::all_of(ends, is_excused)) return std::nullopt;
  return fmt::format(
      "The job had waited {} s for {} when it was asked to stop, which need not be a hang.",
      figure(seconds(*silence_ns)), name_ranks(ends));
}

void add_short_silence(Finding& finding, const Evidence& evidence) {
  const std::optional<int64_t> silence_ns = silence_at_stop(evidence);
  if (!silence_ns || seconds(*silence_ns) >= evidence.run->manifest.stall_s) return;
  finding.evidence.push_back(fmt::format(
      "The job was asked to stop after {} s of silence, short of the stall limit of {:g} s.",
      figure(seconds(*silence_ns)), evidence.run->manifest.stall_s));
}

}  // namespace llmbench::reports
