// What the supervisor does at a signal, and when the command ends.

#include <algorithm>
#include <csignal>
#include <utility>
#include <vector>

#include "harness/probe/clocks.h"
#include "harness/watch/supervisor.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;
using reports::Ending;
using std::chrono::nanoseconds;

// SIGTERM is held for no longer. The silence and the snapshot's 1.6 s must fit in it.
constexpr nanoseconds time_for_evidence = 4800ms;
constexpr nanoseconds silence_before_stop = 2500ms;
// The ranks of a hang that has just begun go on for a moment, until each comes to wait.
constexpr nanoseconds last_moves = 250ms;
// SIGKILL may follow, so a command that takes longer to end is reported on meanwhile.
constexpr nanoseconds quick_shutdown = 1s;
// A command that outlives a request to stop by this long has declined it. A server may drain for
// minutes after SIGTERM, while the other signals often mean "reload" or "cancel that".
constexpr nanoseconds longest_drain = 15min;
constexpr nanoseconds longest_shutdown = 30s;
constexpr nanoseconds longest_hangup = 3s;  // if no rank has ended
// For the job's other supervisors to end too. A failure must reach the launcher soon.
constexpr nanoseconds time_for_peers = 3s;
constexpr nanoseconds time_to_join_reports = 20s;

}  // namespace

void Supervisor::wait_a_moment() {
  const std::optional<Signal> signal = command_.wait(10ms);
  if (!signal) return;
  if (signal->asks_to_stop && !has_evidence_ && !stop_) return deferred_.push_back(*signal);
  if (signal->asks_to_stop && !stop_) note_request_to_stop(*signal);
  command_.pass_on(*signal);
}

void Supervisor::on_signal(const Signal& signal) {
  const bool is_sigterm = signal.asks_to_stop && signal.number == SIGTERM;
  if (is_sigterm && stop_ && stop_->signal != SIGTERM && stop_->exits.empty())
    despite_trouble([this] { watch_again(); });
  bool is_stuck = false;
  if (signal.asks_to_stop && !stop_ && (!fault_ || is_sigterm)) {
    note_request_to_stop(signal);
    if (!fault_) despite_trouble([&] { is_stuck = capture_before_stop(signal); });
  }
  command_.pass_on(signal);
  if (!is_stuck) return;
  despite_trouble([this] { with_a_snapshot([this] { return examiner_.judge(false); }); });
  stop_->found_the_fault = fault_.has_value();
}

// First, so that the command's way of shutting down is not judged.
void Supervisor::note_request_to_stop(const Signal& signal) {
  stop_ = {signal.number, now_ns(), now_ns() + quick_shutdown.count()};
  reserve_.release_if_needed();
  if (!fault_) despite_trouble([this] { recording_.writer().asked_to_stop(); });
}

// Returns whether the job stands still. The platform's SIGTERM comes when it pleases, so a hang may
// be much younger than the stall limit.
bool Supervisor::capture_before_stop(const Signal& signal) {
  const int64_t deadline_ns = now_ns() + time_for_evidence.count();
  const bool is_ours_to_time = signal.number == SIGTERM && !signal.has_reached_command;
  if (lookout_.holds_a_stall() && !job_.has_resumed() &&
      (!is_ours_to_time || lookout_.lost_a_rank_in_the_stall()))
    return false;

  const nanoseconds limit = std::min(options_.stall, silence_before_stop);
  const bool is_stuck = signal.number == SIGTERM && is_stuck_for(limit, is_ours_to_time);
  CaptureOptions capture{.ending = is_stuck ? Ending::stalled : Ending::interrupted,
                         .takes_snapshot = is_stuck || is_ours_to_time,
                         .short_limit = limit,
                         .is_ending = signal.has_reached_command};
  const auto moves = [&](const RankState& rank) { return !rank.has_ended && rank.quiet < limit; };
  if (is_stuck && server_ && std::ranges::none_of(job_.rank_states(), moves))
    capture.server_stall = server_->stall(is_ours_to_time ? limit : options_.stall, false);
  // Their ranks fail as soon as ours end.
  if (is_stuck && is_ours_to_time) examiner_.peers().raise_alarm();
  job_.capture(capture);
  record_readings();
  stop_->caught_it_working = !is_stuck;
  examiner_.peers().conclude();
  if (is_stuck && is_ours_to_time) examiner_.wait_for_peers(nanoseconds(deadline_ns - now_ns()));
  return is_stuck;
}

// If it may, waits until each rank has either moved or been silent for `limit`.
bool Supervisor::is_stuck_for(nanoseconds limit, bool may_wait) {
  job_.observe();
  const int64_t asked_ns = now_ns();
  const auto is_silent = [&](const RankState& rank) {
    return !rank.has_ended && rank.quiet >= limit;
  };
  const auto is_undecided = [&](const RankState& rank) {
    return !rank.has_ended && !is_silent(rank) &&
           asked_ns + last_moves.count() + rank.quiet.count() > now_ns();
  };
  const auto must_wait = [&](const std::vector<RankState>& ranks) {
    if (ranks.empty()) return server_ && server_->advances() && !server_->stall(limit, false);
    return std::ranges::any_of(ranks, is_undecided);
  };
  const bool was_obstructed = job_.seems_obstructed();
  if (server_ && may_wait) server_->hurry();
  for (const int64_t deadline_ns = asked_ns + (limit + last_moves + 50ms).count();
       may_wait && now_ns() < deadline_ns && must_wait(job_.rank_states()); job_.observe())
    wait_a_moment();

  const std::vector<RankState> ranks = job_.rank_states();
  return std::ranges::any_of(ranks, is_silent) || lookout_.has_seen_a_failure() ||
         (was_obstructed && job_.seems_obstructed() && (ranks.empty() || !may_wait)) ||
         (ranks.empty() && server_ && may_wait && server_->stall(limit, false));
}

void Supervisor::watch_shutdown() {
  const bool may_reload = stop_->signal == SIGHUP && stop_->exits.empty();
  const nanoseconds other = may_reload ? longest_hangup : longest_shutdown;
  if (nanoseconds(now_ns() - stop_->asked_ns) >
      (stop_->signal == SIGTERM ? longest_drain : other)) {
    watch_again();
  } else if (fault_) {
    return;
  } else if (stop_->caught_it_working && job_.is_outrunning_the_capture()) {
    job_.capture({.ending = Ending::interrupted, .short_limit = silence_before_stop});
  } else if (!may_reload && stop_->report_due_ns && now_ns() > *stop_->report_due_ns) {
    stop_->report_due_ns.reset();
    examiner_.peers().conclude();
    announcer_.leave_last_word(examiner_.report().brief);
  }
}

void Supervisor::watch_again() {
  const std::vector<reports::ProcessExit> exits = std::exchange(stop_, std::nullopt)->exits;
  if (fault_) return;
  resume();
  for (const reports::ProcessExit& exit : exits) record(exit);
  lookout_.start_afresh();
  watch(exits);
}

// A step that outlasted our look was no hang, if the server went on to drain and to end well.
void Supervisor::retract_if_only_slow() {
  if (!stop_ || !stop_->found_the_fault || !command_.exit() || command_.exit()->code != 0) return;
  std::map<int, uint64_t> progress;
  for (const RankState& rank : job_.rank_states()) progress[rank.pid] += rank.progress;
  if (!fault_->went_on(progress)) return;
  fault_.reset();
  announcer_.say("llmbench: the job went on and ended well, so it was only slow.\n");
  examiner_.retract();
  recording_.writer().asked_to_stop();
  job_.capture(Ending::interrupted);
}

void Supervisor::kill_command() {
  has_evidence_ = true;
  despite_trouble([this] {
    // The launcher may end every supervisor at the first death.
    const std::filesystem::path report = recording_.shared_folder() / reports::run_folder::report;
    examiner_.wait_for_peers(time_for_peers, [&] { return std::filesystem::exists(report); });
    recording_.writer().killing(fault_->diagnosis().kind == reports::FindingKind::dead_rank
                                    ? reports::Kill::for_a_death
                                    : reports::Kill::for_another_fault);
  });
  kill_descendants();
}

// Returns whether the verdict is a fault.
bool Supervisor::conclude() {
  has_evidence_ = true;
  reserve_.release_if_needed();
  const bool has_failed = !stop_ && command_.exit()->code != 0;
  if (!stop_ && (!lookout_.holds_a_stall() || job_.has_resumed())) job_.capture(Ending::exited);
  Peers& peers = examiner_.peers();
  if (has_failed) peers.raise_alarm();
  peers.conclude();
  if (has_failed && peers.exist()) examiner_.report();  // the launcher may not leave us the time
  examiner_.wait_for_peers(peers.is_first() && !has_failed && !stop_ ? time_to_join_reports
                                                                     : time_for_peers);
  const Diagnosis diagnosis = examiner_.report();
  examiner_.announce(diagnosis);
  return diagnosis.verdict == reports::Verdict::fault;
}

}  // namespace llmbench::harness
