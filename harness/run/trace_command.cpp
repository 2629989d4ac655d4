#include "harness/run/trace_command.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include <spdlog/spdlog.h>

#include "harness/load/event_loop.h"
#include "harness/run/recording.h"

namespace llmbench::harness {
namespace {

using reports::Ending;
using reports::Verdict;

constexpr timespec tick{.tv_nsec = 100'000'000};
// A command that outlives a request to stop by this long is taken to have declined it.
constexpr int64_t shutdown_time_ns = 30'000'000'000;

reports::Manifest make_manifest(const TraceOptions& options) {
  const std::string program = std::filesystem::path(options.command.at(0)).filename();
  return {.command = "trace",
          .name = "trace",
          .server = program,
          .traced = true,
          .stall_s = std::chrono::duration<double>(options.stall).count()};
}

class Supervisor {
 public:
  Supervisor(const TraceOptions& options, const Installation& installation,
             const ReportListener& on_report)
      : options_(options),
        on_report_(on_report),
        recording_(options.folder, make_manifest(options)) {
    Command command{options.command, current_environment()};
    add_tracer(command.environment, installation, recording_.traces(), options.keep_all);

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&signals_);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
      sigaddset(&signals_, signal);
    }
    sigset_t original;
    sigprocmask(SIG_BLOCK, &signals_, &original);
    child_ = spawn(command, [&] { sigprocmask(SIG_SETMASK, &original, nullptr); });
    recording_.writer().launched(child_);
  }

  int run() {
    while (!child_exit_) {
      siginfo_t signal{};
      sigtimedwait(&signals_, &signal, &tick);
      // Trouble with the run folder, such as a full disk, must not part us from the command.
      try {
        if (signal.si_signo != 0 && signal.si_signo != SIGCHLD) pass_on(signal);
        reap();
        if (!found_fault_) watch();
      } catch (const std::exception& error) {
        if (!std::exchange(warned_, true)) spdlog::warn("{}", error.what());
      }
      if (found_fault_ && options_.kill_on_fault) {
        kill_descendants();
        break;
      }
    }
    if (!found_fault_) {
      if (!asked_to_stop_ns_) recording_.capture(Ending::exited);
      publish(recording_.analyze());
    }
    recording_.trim_traces();
    if (found_fault_) return static_cast<int>(Verdict::fault);
    return child_exit_->code ? *child_exit_->code : 128 + *child_exit_->signal;
  }

 private:
  void pass_on(const siginfo_t& signal) {
    // The terminal's signals have reached the command already.
    if (signal.si_code != SI_KERNEL) kill(child_, signal.si_signo);
    if (found_fault_ || asked_to_stop_ns_ || signal.si_signo == SIGUSR1 ||
        signal.si_signo == SIGUSR2)
      return;
    asked_to_stop_ns_ = now_ns();
    recording_.capture(Ending::interrupted);
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const reports::ProcessExit exit = make_exit(pid, status);
      if (pid == child_) child_exit_ = exit;
      if (pid == child_ || recording_.is_rank(pid)) record(exit);
    }
  }

  // What ends because it was asked to is no death.
  void record(const reports::ProcessExit& exit) {
    if (!asked_to_stop_ns_ && !found_fault_) recording_.writer().process_exited(exit);
  }

  void watch() {
    const std::vector<reports::ProcessExit> exits = recording_.observe();
    for (const reports::ProcessExit& exit : exits) record(exit);
    if (child_exit_ || (asked_to_stop_ns_ && now_ns() - *asked_to_stop_ns_ < shutdown_time_ns))
      return;

    // Idle ranks are examined once, and again only when another has stalled or ended.
    const auto before = std::exchange(stalled_, recording_.stalled_ranks());
    const bool some_resumed = !std::ranges::includes(stalled_, before);
    if (std::exchange(asked_to_stop_ns_, std::nullopt) || some_resumed)
      recording_.writer().resumed();
    if (stalled_.empty() || (std::ranges::includes(before, stalled_) && exits.empty())) return;
    recording_.capture(Ending::stalled);
    if (const reports::Report report = recording_.analyze(); report.verdict == Verdict::fault) {
      publish(report);
      if (!options_.kill_on_fault) spdlog::info("the command, pid {}, is left running", child_);
    }
  }

  void publish(const reports::Report& report) {
    found_fault_ = report.verdict == Verdict::fault;
    recording_.save(report);
    on_report_(report, recording_.folder());
  }

  const TraceOptions& options_;
  const ReportListener& on_report_;
  Recording recording_;
  sigset_t signals_{};
  pid_t child_ = 0;
  std::optional<reports::ProcessExit> child_exit_;
  std::optional<int64_t> asked_to_stop_ns_;
  std::set<Recording::RankId> stalled_;
  bool found_fault_ = false;
  bool warned_ = false;
};

}  // namespace

int trace_command(const TraceOptions& options, const Installation& installation,
                  const ReportListener& on_report) {
  return Supervisor(options, installation, on_report).run();
}

}  // namespace llmbench::harness
