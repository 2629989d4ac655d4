#include "harness/watch/supervisor.h"

#include <algorithm>
#include <ctime>
#include <utility>
#include <vector>

#include <fmt/chrono.h>
#include <spdlog/spdlog.h>

#include "harness/probe/clocks.h"
#include "harness/run/job_share.h"
#include "harness/run/provenance.h"
#include "harness/watch/disk_cap.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;
using reports::Ending;
using reports::Verdict;
using std::chrono::nanoseconds;

constexpr double effort = 0.1;  // of what a benchmark's watch takes
constexpr nanoseconds housework_period = 1min;
constexpr nanoseconds first_leak_check = 10min;
constexpr nanoseconds longest_leak_period = 1h;

// A rank's status can be had only if it was seen alive, and a small job may be over in a moment.
nanoseconds tick_at(nanoseconds age, nanoseconds stall) {
  if (age < 500ms) return 5ms;
  return age < 10s ? 100ms : std::clamp<nanoseconds>(stall / 10, 100ms, 400ms);
}

reports::Manifest make_manifest(const TraceOptions& options) {
  const std::string program = std::filesystem::path(options.command.at(0)).filename();
  return {.command = "trace",
          .name = "trace",
          .server = program,
          .traced = true,
          .stall_s = std::chrono::duration<double>(options.stall).count(),
          .provenance = provenance_of({options.command, current_environment()})};
}

Command traced(const TraceOptions& options, const Installation& installation,
               const std::filesystem::path& rings) {
  Command command{options.command, current_environment()};
  add_tracer(command.environment, installation, rings, options.tracing);
  return command;
}

// A server that hangs must not pass for well because the disk is full.
Diagnosis stall_without_evidence(const std::string& trouble) {
  const std::string summary = "The server's counters stand still, and no evidence could be saved.";
  const std::string text =
      fmt::format("fault: host_stall\n\n  {}\n  {}\n", summary, reports::printable(trouble));
  return {.verdict = Verdict::fault,
          .is_failure = true,
          .kind = reports::FindingKind::host_stall,
          .summary = summary,
          .text = text,
          .brief = text};
}

}  // namespace

Supervisor::Supervisor(const TraceOptions& options, const Installation& installation)
    : options_(options),
      announcer_(options.termination_log),
      health_server_(options.listen.empty() || !is_first_task_of_machine()
                         ? std::nullopt
                         : std::make_optional<HealthServer>(options.listen)),
      server_(options.metrics_url.empty()
                  ? std::nullopt
                  : std::make_optional<ServerWatch>(options.metrics_url, options.stall)),
      recording_(options.folder, make_manifest(options),
                 make_local_rings(options.folder.value_or("llmbench-runs"), options.rings)),
      command_(traced(options, installation, recording_.rings())),
      job_(recording_, command_.pid(), {.stall = options.stall, .effort = effort}),
      lookout_(job_, options.stall),
      examiner_(
          recording_, job_, announcer_, [this] { wait_a_moment(); }, options.kill_on_fault),
      reserve_(recording_.folder()),
      started_ns_(now_ns()),
      leak_check_due_ns_(started_ns_ + first_leak_check.count()) {
  if (server_) server_->start(job_.sampler());
}

std::optional<reports::ProcessExit> Supervisor::run() {
  const auto must_kill = [this] { return fault_ && options_.kill_on_fault && !stop_; };
  while (!command_.exit() && !must_kill()) {
    if (deferred_.empty()) {
      const auto signal =
          command_.wait(tick_at(nanoseconds(now_ns() - started_ns_), options_.stall));
      if (signal) on_signal(*signal);
    }
    for (; !deferred_.empty(); deferred_.pop_front()) on_signal(deferred_.front());
    despite_trouble([this] { tick(); });
    publish_health();
  }
  despite_trouble([this] { retract_if_only_slow(); });
  bool ends_in_a_fault = fault_.has_value();
  if (must_kill()) kill_command();
  if (!fault_) despite_trouble([&] { ends_in_a_fault = conclude(); });
  despite_trouble([this] { recording_.trim_traces(); });
  server_.reset();  // before the sampler that it feeds
  return ends_in_a_fault ? std::nullopt : command_.exit();
}

void Supervisor::tick() {
  for (const reports::ProcessExit& exit : command_.reap()) {
    if (exit.pid == command_.pid() || job_.is_rank(exit.pid)) record(exit);
  }
  const std::vector<reports::ProcessExit> exits = job_.observe();
  for (const reports::ProcessExit& exit : exits) record(exit);
  // Later readings would change what the folder says of a capture that is final.
  if (!fault_ && !stop_) despite_trouble([this] { record_readings(); });
  if (command_.exit()) return;
  if (stop_) {
    watch_shutdown();
  } else if (fault_) {
    follow_fault();
  } else {
    watch(exits);
  }
  keep_house();
}

void Supervisor::watch(const std::vector<reports::ProcessExit>& exits) {
  const Lookout::Advice advice = lookout_.observe(exits, server_stall().has_value());
  const Peers::News news = examiner_.peers().listen();
  if (advice.has_resumed) despite_trouble([this] { resume(); });
  if (news.withdrawn) examiner_.peers().reopen();

  if (advice.replaced) {
    with_a_snapshot(
        [&] { return examiner_.examine({.ending = Ending::exited, .only = advice.replaced}); });
    if (!fault_) resume();
  } else if (job_.seems_diverged()) {
    with_a_snapshot([this] { return examiner_.examine({Ending::diverged, true}); });
    if (!fault_) resume();
  } else if (news.raised) {
    answer_alarm();
  } else if (advice.look) {
    look();
  } else if (lookout_.holds_a_stall() && !exits.empty()) {
    with_a_snapshot([this] { return examiner_.judge(true); });
  } else if (server_ && now_ns() >= leak_check_due_ns_ && !lookout_.holds_a_stall()) {
    look_for_leaks();
  }
  // The new ranks had come before the fault was found.
  if (advice.replaced && fault_) fault_->forget_all_but(*advice.replaced);
}

void Supervisor::look() {
  const bool may_be_idle =
      !lookout_.has_a_hint() && !server_stall() && !examiner_.is_part_of_a_job();
  lookout_.looking();
  reserve_.release_if_needed();
  Diagnosis diagnosis = may_be_idle ? examiner_.glance(Ending::stalled) : Diagnosis{};
  const bool is_idle =
      diagnosis.verdict == Verdict::pass || (diagnosis.has_leak && !diagnosis.is_failure);
  if (!is_idle && deferred_.empty()) {
    diagnosis = with_a_snapshot(
        [this] { return examiner_.examine({Ending::stalled, true, server_stall()}); });
  }
  lookout_.looked(diagnosis.verdict, examiner_.is_part_of_a_job());
  if (diagnosis.has_leak && leak_check_due_ns_ != INT64_MAX) leak_check_due_ns_ = 0;
}

void Supervisor::answer_alarm() {
  const Diagnosis diagnosis = with_a_snapshot([this] {
    const bool is_old = lookout_.lost_a_rank_in_the_stall();
    if (!is_old) job_.capture({Ending::stalled, true, server_stall()});
    return examiner_.judge_with_peers(is_old);
  });
  lookout_.looked(diagnosis.verdict, true);
}

// A leak is told of once. It is no hang, so the watch goes on.
void Supervisor::look_for_leaks() {
  leak_check_due_ns_ = now_ns() + std::min(now_ns() - started_ns_, longest_leak_period.count());
  if (!examiner_.glance(Ending::interrupted).has_leak) return;
  leak_check_due_ns_ = INT64_MAX;
  job_.capture(Ending::interrupted);
  examiner_.announce(examiner_.report());
  resume();
}

Diagnosis Supervisor::with_a_snapshot(const std::function<Diagnosis()>& examine) {
  has_evidence_ = true;
  const bool was_obstructed = job_.seems_obstructed();
  reserve_.release_if_needed();
  Diagnosis diagnosis;
  try {
    diagnosis = examine();
  } catch (const std::exception& error) {
    if (!server_stall()) throw;
    diagnosis = stall_without_evidence(error.what());
  }
  has_evidence_ = false;
  if (!diagnosis.is_failure) return diagnosis;

  Vitals at_fault = vitals();
  at_fault.is_obstructed = was_obstructed;
  fault_.emplace(diagnosis, at_fault);
  fault_time_ = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  ++health_.faults;
  housework_due_ns_ = 0;
  const bool runs_on = !options_.kill_on_fault && !stop_;
  examiner_.announce(
      diagnosis,
      runs_on ? fmt::format("\nThe command, pid {}, is left running.\n", command_.pid()) : "");
  return diagnosis;
}

void Supervisor::resume() {
  if (stop_) return;  // the capture is the last that there will be
  examiner_.resume();
  lookout_.let_go();
}

void Supervisor::follow_fault() {
  if (examiner_.peers().listen().withdrawn) fault_->hear_of_recovery();
  const OpenFault::State state = fault_->update(vitals());
  health_.is_hung = state == OpenFault::State::hung;
  if (state == OpenFault::State::recovered) recover();
}

void Supervisor::recover() {
  const reports::Recovery recovery{examiner_.incident(), fault_time_, fault_->diagnosis().summary};
  fault_.reset();
  ++health_.recoveries;
  const std::string text =
      fmt::format("the job has recovered, and is watched again. The evidence is in {}\n",
                  reports::incident_folder(recording_.folder(), recovery.incident).string());
  announcer_.say("llmbench: " + text);
  announcer_.leave_last_word(
      fmt::format("At {}: {}\nSince then {}", recovery.at, recovery.summary, text));
  lookout_.start_afresh();
  job_.start_afresh();
  resume();
  recording_.writer().recovered(recovery);
}

void Supervisor::record_readings() {
  if (!server_) return;
  for (const reports::ServerReading& reading : server_->take_readings())
    recording_.writer().server_read(reading);
}

void Supervisor::keep_house() {
  if (now_ns() < housework_due_ns_) return;
  housework_due_ns_ = now_ns() + housework_period.count();
  const uint64_t cap = options_.tracing.keep_all
                           ? UINT64_MAX
                           : options_.max_disk_bytes.value_or(default_max_disk_bytes);
  health_.disk_bytes = enforce_disk_cap(recording_.folder(), recording_.rings(), cap);
  reserve_.renew();
}

void Supervisor::publish_health() {
  if (!health_server_) return;
  Health health = health_;
  if (fault_) {
    health.kind = name_of(fault_->diagnosis().kind);
    health.summary = fault_->diagnosis().summary;
    health.culprits = fault_->diagnosis().culprits;
  }
  for (const RankState& rank : job_.rank_states()) {
    if (rank.has_ended) continue;
    auto process = std::ranges::find(health.processes, rank.pid, &Health::Process::pid);
    const double quiet_s = std::chrono::duration<double>(rank.quiet).count();
    if (process == health.processes.end())
      process = health.processes.insert(process, {rank.pid, 0, quiet_s});
    process->calls += rank.calls;
    process->quiet_s = std::min(process->quiet_s, quiet_s);
  }
  health_server_->publish(std::move(health));
}

Vitals Supervisor::vitals() const {
  const std::optional<reports::ServerStall> stall = server_stall();
  Vitals vitals{.time_ns = now_ns(),
                .is_obstructed = job_.seems_obstructed(),
                .server_stalls = stall.has_value(),
                .stands_still = !job_.any_rank_advances(),
                .page_is_silent = stall && !stall->error.empty(),
                .server_advances = server_ ? server_->advances().value_or(0) : 0};
  for (const RankState& rank : job_.rank_states()) {
    if (!rank.has_ended) vitals.progress[rank.pid] += rank.progress;
  }
  return vitals;
}

std::optional<reports::ServerStall> Supervisor::server_stall() const {
  return server_ ? server_->stall(options_.stall, job_.any_rank_advances()) : std::nullopt;
}

// What ends because it was asked to, or after a fault, is no death.
void Supervisor::record(const reports::ProcessExit& exit) {
  if (stop_) stop_->exits.push_back(exit);
  if (stop_ || fault_) return;
  reserve_.release_if_needed();
  despite_trouble([&] { recording_.writer().process_exited(exit); });
}

// Trouble with the run folder, such as a full disk, must not part us from the command.
void Supervisor::despite_trouble(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    has_evidence_ = false;
    if (std::exchange(last_trouble_, error.what()) != error.what())
      spdlog::warn("{}", error.what());
  }
}

}  // namespace llmbench::harness
