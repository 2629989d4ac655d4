#include "harness/run/run_scenario.h"

#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "harness/load/load_generator.h"
#include "harness/run/attached_server.h"
#include "harness/run/descriptor_limit.h"
#include "harness/run/job_watch.h"
#include "harness/run/metrics_poller.h"
#include "harness/run/process_tree.h"
#include "harness/run/progress_line.h"
#include "harness/run/scenario_manifest.h"
#include "harness/run/server_link.h"
#include "harness/run/server_plan.h"
#include "harness/run/watchdog.h"
#include "harness/scenario/api_traits.h"
#include "reports/diagnose/mismatch.h"
#include "reports/model/wording.h"
#include "reports/readers/inputs.h"
#include "reports/render/plain_text.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;
using reports::Ending;
using reports::Outcome;

constexpr auto tick = 100ms;
constexpr auto longest_tick = 2s;  // beyond which llmbench was not running
constexpr size_t log_lines_shown = 20;
// In stall limits: how long a slow job, and one that does not stream but makes calls, may be
// silent.
constexpr int patience_with_slowness = 10;
constexpr int patience_with_calls = 30;

bool is_disk_full(std::error_code error) {
  return error == std::errc::no_space_on_device ||
         error == std::error_condition(EDQUOT, std::generic_category());
}

bool has_fault(const reports::Report& report) {
  return report.verdict == reports::Verdict::fault;
}

// A server that dies or hangs by itself before it is ready is set up wrongly, and its log says
// more.
bool is_about_the_ranks(const reports::Report& report) {
  return has_fault(report) && report.findings[0].kind != reports::FindingKind::dead_rank &&
         report.findings[0].kind != reports::FindingKind::host_stall;
}

// `attached` is null for a server that is yet to be started.
class ScenarioRun {
 public:
  ScenarioRun(const LoadInputs& inputs, const ServerPlan& plan, AttachedServer* attached,
              const std::optional<std::filesystem::path>& folder, ProgressLine& progress)
      : scenario_(inputs.scenario()),
        inputs_(inputs),
        plan_(plan),
        attached_(attached),
        progress_(progress),
        link_(loop_, scenario_, plan_.url,
              attached ? attached->secrets() : std::vector<std::string>()),
        recording_(attached ? attached->open_recording(folder, make_manifest(inputs, plan))
                            : Recording(folder, make_manifest(inputs, plan))) {
    if (plan_.command && link_.is_already_served()) {
      recording_.capture(Ending::never_ready);
      throw std::runtime_error(
          fmt::format("another server already answers at {}; stop it, or use {{port}}", plan_.url));
    }
    reports::replace_file(recording_.folder() / reports::run_folder::scenario,
                          scenario_.resolved_yaml);
  }

  // The link hides the secrets as it goes, so the log must be whole by then.
  ~ScenarioRun() {
    if (attached_) attached_->logs().finish();
  }

  void interrupt(Interruption why) {
    interruption_ = why;
    ending_ = Ending::interrupted;
  }

  const std::filesystem::path& folder() const { return recording_.folder(); }

  RunResult run(const Installation& installation, std::optional<int64_t> deadline_ns) {
    on_interruption(loop_, deadline_ns, [this](Interruption why) { interrupt(why); });
    attached_ ? follow_server() : start_server(installation);
    link_.start_probing(log_file(), server_ != nullptr ? server_->root() : 0);
    raise_descriptor_limit();

    const auto watch = [this] {
      if (!ending_) load_ ? watch_load() : watch_startup();
    };
    loop_.every(tick, watch);
    if (tree_) watch_first_moments();
    watch();
    loop_.run_until([&] { return ending_ || link_.probe().ready(); });
    if (!ending_) send_load();

    if (!captured_) capture(*ending_);
    if (load_) {
      load_->abandon(fate_of_unfinished());
      record_notes(recording_.folder(), load_->notes());
    }
    progress_.clear();
    leave_server(ending_ == Ending::completed ? 5s : 200ms);
    Analysis analysis = recording_.analyze();
    recording_.save(analysis);
    return {std::move(analysis.report), recording_.folder(), interruption_ == Interruption::signal,
            interruption_ == Interruption::deadline};
  }

 private:
  std::filesystem::path log_file() const {
    return recording_.folder() / reports::run_folder::server_log;
  }

  void start_server(const Installation& installation) {
    if (scenario_.server.shm_bytes &&
        std::filesystem::canonical(recording_.folder()).string().starts_with("/dev/shm/")) {
      throw std::runtime_error(
          "server.shm_size would hide a run folder in /dev/shm from the server; give another "
          "--out");
    }
    Command command = *plan_.command;
    if (scenario_.tracing)
      add_tracer(command.environment, installation, recording_.traces(), *scenario_.tracing);
    server_ = &tree_.emplace(command, log_file(),
                             Surroundings{link_.streams_for_server(), scenario_.server.shm_bytes});
    job_.emplace(recording_, server_->root(), WatchOptions{scenario_.stall});
  }

  void follow_server() {
    attached_->logs().start(log_file());
    if (!attached_->is_located()) return;
    server_ = attached_;
    job_.emplace(recording_, server_->root(),
                 WatchOptions{.stall = scenario_.stall, .is_foreign = true});
  }

  // Only one that this run started is stopped.
  void leave_server(std::chrono::milliseconds grace) {
    metrics_poller_.reset();
    job_.reset();
    tree_ ? tree_->stop(grace) : attached_->logs().finish();
    link_.finish_log();
    recording_.trim_traces();
  }

  void capture(Ending ending) {
    if (!job_) return recording_.capture(ending);
    if (ending == Ending::stalled || ending == Ending::diverged)
      return job_->capture_with_snapshot(ending);
    if (ending == Ending::completed) job_->sampler().sample_now();
    job_->capture(ending);
  }

  // Ends the run here if `is_final` holds for the report of this moment.
  void examine(Ending ending, const std::function<bool(const reports::Report&)>& is_final) {
    if (load_) recording_.writer().requests_waiting(load_->unfinished(Outcome::hung));
    capture(ending);
    if (attached_) attached_->logs().catch_up();
    link_.hide_secrets();
    const Analysis analysis = recording_.analyze();
    const reports::Report& report = analysis.report;
    captured_ = is_final(report);
    if (captured_) {
      ending_ = ending;
      if (has_fault(report)) root_cause_ = report.findings[0];
      recording_.save(analysis);  // at once, since a large server takes seconds to end
    } else {
      job_->resume();
    }
    last_look_ns_ = now_ns();
  }

  // A mismatch need not hang, and tokens may have come while it was examined. But ranks that hang
  // may move too, since their hosts make a call long before their streams come to it.
  bool hangs_in_the_mismatch() const {
    if (job_->stands_still()) return true;
    const std::filesystem::path folder = recording_.folder();
    return root_cause_ &&
           reports::holds_up_a_rank(reports::read_evidence({&folder, 1}), *root_cause_);
  }

  Outcome fate_of_unfinished() const {
    if (ending_ == Ending::stalled) return Outcome::hung;
    if (ending_ == Ending::diverged && hangs_in_the_mismatch()) return Outcome::hung;
    return ending_ == Ending::exited ? Outcome::failed : Outcome::interrupted;
  }

  // A rank's status can be had only if it was seen alive, and a server may die within a tick.
  void watch_first_moments() {
    if (load_ || ending_ || Duration(now_ns() - started_ns_) > 500ms) return;
    std::ranges::copy(job_->observe(), std::back_inserter(startup_exits_));
    loop_.at(now_ns() + Duration(2ms).count(), [this] { watch_first_moments(); });
  }

  void watch_startup() {
    const Duration waited(now_ns() - started_ns_);
    progress_.show(tree_ ? "starting the server" : "waiting for the server",
                   fmt::format("{:.0f} s{}", in_seconds(waited),
                               waited > 2s ? ", " + link_.probe().obstacle() : ""));
    if (attached_ && link_.probe().unreachable()) {
      throw std::runtime_error(
          fmt::format("the server at {} does not answer: {}", plan_.url, link_.probe().obstacle()));
    }
    if (server_) {
      const std::vector<reports::ProcessExit> exits = server_->take_exits(0ms);
      std::ranges::copy(job_->observe(), std::back_inserter(startup_exits_));
      // A launcher may exit happily and leave its workers to serve.
      for (const reports::ProcessExit& exit : exits) {
        if (exit.pid == server_->root() && exit.code != 0)
          return fail_startup(reports::describe_exit(exit) + " before it was ready");
      }
      if (server_->all_ended()) return fail_startup("exited with status 0 before it was ready");
      if (job_->seems_diverged()) return examine(Ending::diverged, is_about_the_ranks);
    }
    if (waited > scenario_.server.startup_timeout) {
      if (job_) examine(Ending::stalled, is_about_the_ranks);
      if (ending_) return;
      fail_startup(fmt::format("was not ready within server.startup_timeout ({:g} s): {}",
                               in_seconds(scenario_.server.startup_timeout),
                               link_.probe().obstacle()));
    }
  }

  // Throws, unless there is a diagnosis to report.
  void fail_startup(const std::string& problem) {
    if (!server_) throw std::runtime_error(fmt::format("the server at {} {}", plan_.url, problem));
    std::ranges::copy(job_->observe(), std::back_inserter(startup_exits_));
    for (const reports::ProcessExit& exit : startup_exits_)
      recording_.writer().process_exited(exit);
    examine(Ending::never_ready, is_about_the_ranks);
    if (ending_) return;
    capture(Ending::never_ready);
    leave_server(500ms);
    recording_.save(recording_.analyze());
    const std::vector<std::string> tail = reports::read_tail(log_file(), log_lines_shown);
    std::string message = fmt::format("the server {}.", problem);
    if (!tail.empty()) message += fmt::format(" The end of {}:", log_file().string());
    if (tail.empty() && tree_) message += " It printed nothing.";
    for (const std::string& line : tail) message += "\n    " + reports::printable(line);
    throw std::runtime_error(message);
  }

  void send_load() {
    if (job_) {
      job_->observe();  // helpers that came and went during start-up are not deaths
      job_->sampler().sample_now();
    }
    if (has_metrics_page(scenario_.api)) {
      metrics_poller_.emplace(loop_, parse_url(plan_.url), scenario_.api, recording_.writer(),
                              job_ ? &job_->sampler() : nullptr);
    }
    if (const auto model = link_.model()) record_model(recording_.folder(), *model);
    load_.emplace(clock_, link_.open_protocol(), inputs_, recording_.writer(),
                  most_requests_in_flight());
    last_look_ns_ = now_ns();
    load_->start();
    loop_.run_until(
        [&] { return ending_ || load_->finished() || load_->status().server_was_unreachable; });
    // A dying server closes its sockets a moment before its exit can be seen.
    if (!ending_)
      look_for_exits(load_->status().server_was_unreachable || load_->status().failed > 0 ? 500ms
                                                                                          : 0ms);
    loop_.run_until([&] { return ending_ || load_->finished(); });
    if (!ending_) look_for_exits();
    if (!ending_) ending_ = Ending::completed;
    if (ending_ == Ending::exited) await_other_exits();
  }

  // Others go with the first. A rank that is asked to stop may dismiss its workers well before.
  void await_other_exits() {
    const int64_t deadline_ns = now_ns() + Duration(5s).count();
    for (bool more_may_follow = true; more_may_follow && now_ns() < deadline_ns;) {
      std::this_thread::sleep_for(tick);
      look_for_exits();
      more_may_follow =
          server_ && all_exits_were_clean_ && !launcher_exit_ && job_->is_rank(server_->root());
    }
  }

  void look_for_exits(std::chrono::milliseconds patience = {}) {
    if (!server_) return;
    std::vector<reports::ProcessExit> exits = server_->take_exits(patience);
    std::ranges::copy(job_->observe(), std::back_inserter(exits));
    for (const reports::ProcessExit& exit : exits) {
      if (exit.pid == server_->root() && exit.code == 0) launcher_exit_ = exit;
      if (job_->is_rank(exit.pid) || (exit.pid == server_->root() && exit.code != 0))
        record_death(exit);
    }
    // A launcher that exits happily is no death until all that it started have gone too.
    if (server_->all_ended())
      record_death(launcher_exit_.value_or(reports::ProcessExit{server_->root(), now_ns()}));
  }

  void record_death(const reports::ProcessExit& exit) {
    recording_.writer().process_exited(exit);
    all_exits_were_clean_ &= exit.code == 0;
    ending_ = ending_.value_or(Ending::exited);
  }

  void look_for_hang(Duration quiet) {
    if (job_ && job_->seems_diverged()) return examine(Ending::diverged, has_fault);
    const int64_t limits = quiet / scenario_.stall;
    limits_examined_ = std::min(limits_examined_, limits);
    if (limits == limits_examined_) return;
    if (!job_) ending_ = Ending::stalled;
    if (!job_ || (!load_->streams() && limits < patience_with_calls && job_->any_rank_advances() &&
                  job_->lagging_communicators() == 0 && !job_->seems_obstructed()))
      return;
    limits_examined_ = limits;
    examine(Ending::stalled, [&](const reports::Report& report) {
      return has_fault(report) || limits >= patience_with_slowness;
    });
  }

  void watch_load() {
    look_for_exits();
    const LoadStatus& status = load_->status();
    const int64_t time_ns = now_ns();
    if (const Duration gap(time_ns - std::exchange(last_look_ns_, time_ns)); gap > longest_tick) {
      recording_.writer().suspended(gap.count());
    }
    const Duration quiet_before = watchdog_.quiet();
    watchdog_.observe(status.progress, time_ns, status.in_flight > 0);
    const Duration quiet = watchdog_.quiet();

    if (quiet > 1s && quiet_before <= 1s)
      recording_.writer().requests_waiting(load_->unfinished(Outcome::hung));

    if (!ending_) look_for_hang(quiet);

    show_load(time_ns);
  }

  void show_load(int64_t time_ns) {
    const LoadStatus& status = load_->status();
    const Stage& stage = scenario_.stages[status.stage];
    const Duration elapsed(status.stage_started_ns > 0 ? time_ns - status.stage_started_ns : 0);
    Progress progress{
        .phase = status.describe_stage(scenario_),
        .load = LoadProgress{status, rates_.read(status, time_ns), elapsed, stage.requests,
                             stage.duration, watchdog_.quiet(), load_->streams()}};
    if (job_) {
      for (const auto& rank : job_->rank_states())
        progress.ranks.push_back({rank.rank, rank.calls, rank.quiet, rank.has_ended});
    }
    progress_.show(std::move(progress));
  }

  const Scenario& scenario_;
  const LoadInputs& inputs_;
  const ServerPlan& plan_;
  AttachedServer* const attached_;
  ProgressLine& progress_;
  EventLoop loop_;
  LoopClock clock_{loop_};
  ServerLink link_;
  Recording recording_;
  std::optional<ProcessTree> tree_;
  ServerProcesses* server_ = nullptr;  // the tree, or an attached server that has been located
  std::optional<JobWatch> job_;        // set along with server_
  std::optional<MetricsPoller> metrics_poller_;
  std::optional<LoadGenerator> load_;
  Watchdog watchdog_;
  RateMeter rates_;
  int64_t started_ns_ = now_ns();
  int64_t last_look_ns_ = 0;
  std::optional<reports::ProcessExit> launcher_exit_;
  bool all_exits_were_clean_ = true;
  std::vector<reports::ProcessExit> startup_exits_;
  int64_t limits_examined_ = 0;  // of the present silence
  std::optional<Ending> ending_;
  std::optional<reports::Finding> root_cause_;
  bool captured_ = false;
  std::optional<Interruption> interruption_;
};

}  // namespace

RunResult run_scenario(const Scenario& scenario, const Installation& installation,
                       const std::optional<std::filesystem::path>& folder,
                       const RunOptions& options) {
  check_descriptor_limit(scenario);
  std::signal(SIGPIPE, SIG_IGN);  // a reader of the progress that goes away must not end the run
  const LoadInputs inputs(scenario);
  const ServerPlan plan = plan_server(scenario, installation, find_free_port());
  ProgressLine progress(options.quiet);
  std::optional<AttachedServer> attached;
  if (plan.running) attached.emplace(scenario, plan, options.fresh_server);
  const auto interruption =
      attached ? attached->attach(options.deadline_ns, progress) : std::nullopt;
  ScenarioRun run(inputs, plan, attached ? &*attached : nullptr, folder, progress);
  if (interruption) run.interrupt(*interruption);
  try {
    return run.run(installation, interruption ? std::nullopt : options.deadline_ns);
  } catch (const std::system_error& error) {
    if (!is_disk_full(error.code())) throw;
    throw std::runtime_error(
        fmt::format("{}. What was recorded can be read with `llmbench analyze {}`.", error.what(),
                    reports::shell_word(run.folder().string())));
  }
}

}  // namespace llmbench::harness
