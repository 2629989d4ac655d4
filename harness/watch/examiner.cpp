#include "harness/watch/examiner.h"

#include <utility>

#include <spdlog/spdlog.h>

#include "harness/probe/clocks.h"
#include "harness/watch/incidents.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;

// For a snapshot, and a copy of the rings over a network. Only a dead supervisor takes all of it.
constexpr auto time_for_snapshots = 20s;
constexpr int64_t peer_period_ns = 100'000'000;

}  // namespace

Examiner::Examiner(Recording& recording, JobWatch& job, Announcer& announcer,
                   std::function<void()> wait_a_moment, bool ends_at_a_fault)
    : recording_(recording),
      job_(job),
      announcer_(announcer),
      wait_a_moment_(std::move(wait_a_moment)),
      ends_at_a_fault_(ends_at_a_fault),
      peers_(recording) {}

Diagnosis Examiner::diagnose(Inquiry inquiry) {
  Diagnosis diagnosis = diagnose_apart(recording_, inquiry, wait_a_moment_);
  saw_a_part_only_ = diagnosis.is_partial;
  return diagnosis;
}

Diagnosis Examiner::glance(reports::Ending ending) {
  job_.capture({.ending = ending, .is_for_a_glance = true});
  const Diagnosis diagnosis = diagnose(Inquiry::glance);
  // The folder lacks the traces that the capture speaks of.
  if (recording_.rings() != recording_.traces() || ending != reports::Ending::stalled) resume();
  return diagnosis;
}

Diagnosis Examiner::examine(const CaptureOptions& capture) {
  job_.capture(capture);
  return judge(false);
}

Diagnosis Examiner::judge(bool is_old) {
  const bool is_alone = !peers_.exist();
  const bool is_settled = is_alone && job_.stands_still();
  Diagnosis diagnosis = diagnose(is_settled ? Inquiry::look_and_save_a_failure : Inquiry::look);
  if (!diagnosis.is_failure) return diagnosis;
  if (!is_alone && is_old && job_.has_resumed()) return {};

  keep_evidence();
  if (!is_alone) {
    const bool has_waited = peers_.has_concluded();
    if (!has_waited || diagnosis.has_a_culprit_here) peers_.raise_alarm();
    peers_.conclude();
    if (!has_waited) wait_for_peers(time_for_snapshots);
  }
  if (!is_settled) diagnosis = diagnose(Inquiry::look_and_save_a_failure);
  if (diagnosis.is_failure) {
    try {
      copy_reports_to_incident(recording_, incident_);
    } catch (const std::exception& error) {
      spdlog::warn("{}", error.what());
    }
  } else {
    retract();
  }
  return diagnosis;
}

Diagnosis Examiner::judge_with_peers(bool is_old) {
  peers_.conclude();
  wait_for_peers(time_for_snapshots);
  return judge(is_old);
}

// A hang must be reported even if the disk is full.
void Examiner::keep_evidence() {
  ++incident_;
  if (ends_at_a_fault_ && job_.stands_still()) return;
  try {
    freeze_incident(recording_, incident_);
  } catch (const std::exception& error) {
    spdlog::warn("the traces could not be frozen, and may be overwritten: {}", error.what());
  }
}

Diagnosis Examiner::report() {
  return diagnose(Inquiry::look_and_save);
}

void Examiner::resume() {
  job_.resume();
  recording_.writer().compact();
  peers_.withdraw_alarm();
  peers_.reopen();
}

void Examiner::retract() {
  resume();
  std::filesystem::remove_all(reports::incident_folder(recording_.folder(), incident_--));
}

void Examiner::wait_for_peers(std::chrono::nanoseconds patience,
                              const std::function<bool()>& also) {
  const int64_t deadline_ns = now_ns() + patience.count();
  const auto is_done = [&] { return peers_.others_have_concluded() && (!also || also()); };
  while (now_ns() < deadline_ns && !is_done()) {
    for (const int64_t next_ns = now_ns() + peer_period_ns; now_ns() < next_ns;) wait_a_moment_();
  }
}

// A launcher joins all its tasks' output, and one copy of the report is enough.
void Examiner::announce(const Diagnosis& diagnosis, const std::string& postscript) {
  const std::string place = fmt::format("run folder: {}\n", recording_.shared_folder().string());
  announcer_.leave_last_word(fmt::format("{}\n{}", diagnosis.brief, place));
  if (peers_.is_first()) {
    announcer_.say(fmt::format("{}\n{}{}", place, diagnosis.text, postscript));
  } else {
    announcer_.say(fmt::format("llmbench: {}{}{}; {}", name_of(diagnosis.verdict),
                               diagnosis.is_failure ? ": " : "",
                               diagnosis.summary.substr(0, diagnosis.summary.size() - 1), place));
  }
}

}  // namespace llmbench::harness
