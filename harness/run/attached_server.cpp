#include "harness/run/attached_server.h"

#include <algorithm>
#include <thread>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "harness/probe/process.h"
#include "harness/run/provenance.h"
#include "harness/run/server_link.h"
#include "harness/scenario/secrets.h"
#include "reports/model/borrowed_traces.h"
#include "reports/model/wording.h"
#include "reports/readers/run_folder.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto tick = 50ms;
constexpr size_t log_lines_shown = 20;

// A restart may be asked for because the server is gone.
ServerLocation locate_if_there(const RunningServer& server) {
  try {
    return locate_restarted_server(server);
  } catch (const std::runtime_error&) {
    return {};
  }
}

// A rank that outlived the restart would be taken for one of the new server's. Where the ranks are
// not known, any process may be a supervisor that stays, so the end of one is enough.
std::optional<pid_t> survivor_of(const ServerLocation& old) {
  const auto rank = std::ranges::find_if(old.ranks, is_alive);
  if (rank != old.ranks.end()) return *rank;
  if (!old.processes.empty() && std::ranges::all_of(old.processes, is_alive)) return old.root;
  return std::nullopt;
}

}  // namespace

AttachedServer::AttachedServer(const Scenario& scenario, const ServerPlan& plan,
                               bool wants_a_fresh_one)
    : scenario_(scenario),
      plan_(plan),
      given_(*plan.running),
      restart_(wants_a_fresh_one && plan.restart ? std::make_unique<RestartCommand>() : nullptr),
      logs_(list_logs()) {}

bool AttachedServer::can_be_located() const {
  return given_.traces || !std::holds_alternative<std::monostate>(given_.pid);
}

std::vector<LogFollower::Log> AttachedServer::list_logs() const {
  std::vector<LogFollower::Log> logs;
  if (restart_) logs.push_back({restart_->output(), "server.restart"});
  for (const fs::path& file : given_.logs) logs.push_back({file, file});
  return logs;
}

void AttachedServer::learn_secrets_of(const ServerLocation& server) {
  for (const pid_t pid : server.processes)
    std::ranges::move(secrets_of(command_of(pid)), std::back_inserter(secrets_));
}

// To read a pipe or a terminal would take its text from whoever it is meant for.
void AttachedServer::check_logs() const {
  for (const fs::path& file : given_.logs) {
    const std::string cause = access(file.c_str(), R_OK) != 0
                                  ? std::generic_category().message(errno)
                              : fs::is_regular_file(file) ? ""
                                                          : "it is not a regular file";
    if (cause.empty()) continue;
    throw std::runtime_error(
        fmt::format("server.logs: cannot read {}: {}", reports::printable(file.string()), cause));
  }
}

std::optional<Interruption> AttachedServer::attach(std::optional<int64_t> deadline_ns,
                                                   ProgressLine& progress) {
  if (restart_) {
    if (const auto interruption = restart(deadline_ns, progress)) return interruption;
  }
  check_logs();
  if (!can_be_located()) return std::nullopt;
  location_ = restart_ ? locate_restarted_server(given_) : locate_server(given_);
  if (const auto owner = stranger_at(given_.url, *location_); owner && location_->ranks.empty()) {
    spdlog::warn(
        "{} listens at the url, and is no part of the job of pid {}. Unless it is a proxy, "
        "server.pid is wrong",
        reports::printable(reports::describe_process(process_name(*owner), *owner)),
        location_->root);
  }
  learn_secrets_of(*location_);
  living_.insert(location_->processes.begin(), location_->processes.end());
  for (const pid_t pid : living_) exits_.watch(pid);
  return std::nullopt;
}

Recording AttachedServer::open_recording(const std::optional<fs::path>& folder,
                                         reports::Manifest manifest) const {
  if (location_) manifest.provenance = provenance_of(command_of(location_->root));
  if (!location_ || !location_->traces || !scenario_.tracing) return {folder, std::move(manifest)};
  reports::mark_traces_borrowed(manifest);
  return {folder, std::move(manifest), Rings{.folder = *location_->traces, .is_borrowed = true}};
}

std::optional<Interruption> AttachedServer::restart(std::optional<int64_t> deadline_ns,
                                                    ProgressLine& progress) {
  const ServerLocation old = can_be_located() ? locate_if_there(given_) : ServerLocation{};
  const std::optional<pid_t> old_pid = pid_in_file(given_);
  learn_secrets_of(old);
  if (deadline_ns && now_ns() >= *deadline_ns) return Interruption::deadline;

  EventLoop loop;
  ServerLink link(loop, scenario_, plan_.url, secrets_);
  std::optional<Interruption> interruption;
  on_interruption(loop, deadline_ns, [&](Interruption why) { interruption = why; });
  try {
    restart_->start(*plan_.restart, scenario_.folder);
  } catch (const std::system_error& error) {
    throw std::runtime_error("server.restart: " + reports::printable(error.what()));
  }

  // A command may return before the old server has gone, whose answers must not count.
  bool is_probing = false;
  const auto find_obstacle = [&]() -> std::string {
    const std::optional<reports::ProcessExit> exit = restart_->look_for_exit();
    if (!exit) return fmt::format("the command (pid {}) has not returned", restart_->pid());
    if (exit->code != 0) fail_restart("the command " + reports::describe_exit(*exit), false);
    if (!is_probing) {
      if (const auto survivor = survivor_of(old))
        return fmt::format("the old server (pid {}) still runs", *survivor);
      link.start_probing({}, 0);
      is_probing = true;
    }
    if (const auto pid = pid_in_file(given_);
        pid && pid != old_pid && !is_alive(*pid) && link.probe().unreachable())
      fail_restart(fmt::format("the new server (pid {}) ended before it was ready", *pid), true);
    return "the new server is not ready: " + link.probe().obstacle();
  };
  loop.every(tick, [&, started_ns = now_ns()] {
    const std::string obstacle = find_obstacle();
    const Duration waited(now_ns() - started_ns);
    progress.show("restarting the server",
                  fmt::format("{} s{}", waited / 1s, waited > 2s ? ", " + obstacle : ""));
    if (waited <= scenario_.server.startup_timeout) return;
    const char* advice = ". It must start the server in the background, and was left running";
    fail_restart(fmt::format("after server.startup_timeout ({:g} s), {}{}",
                             in_seconds(scenario_.server.startup_timeout), obstacle,
                             restart_->look_for_exit() ? "" : advice),
                 is_probing);
  });
  loop.run_until([&] { return interruption || (is_probing && link.probe().ready()); });
  return interruption;
}

void AttachedServer::fail_restart(const std::string& problem, bool blames_the_server) const {
  std::vector<std::string> secrets = secrets_in_environment();
  for (const auto* more : {&scenario_.api.secrets, &secrets_})
    secrets.insert(secrets.end(), more->begin(), more->end());
  const Redactor redactor(secrets);
  std::string message = fmt::format("server.restart: {}.", reports::printable(problem));
  const auto quote = [&](const fs::path& file, const std::string& name) {
    if (!fs::is_regular_file(file)) return;
    const std::vector<std::string> tail = reports::read_tail(file, log_lines_shown);
    if (!tail.empty()) message += fmt::format("\n  The end of {}:", reports::printable(name));
    for (const std::string& line : tail)
      message += "\n    " + reports::printable(redactor.hide(line));
  };
  quote(restart_->output(), "the command's output");
  if (blames_the_server) {
    for (const fs::path& file : given_.logs) quote(file, file);
  }
  throw std::runtime_error(message);
}

std::vector<reports::ProcessExit> AttachedServer::take_exits(std::chrono::milliseconds patience) {
  const int64_t deadline_ns = now_ns() + Duration(patience).count();
  std::vector<reports::ProcessExit> exits;
  while ((exits = exits_.take_exits()).empty() && !all_ended() && now_ns() < deadline_ns)
    std::this_thread::sleep_for(2ms);
  for (const reports::ProcessExit& exit : exits) living_.erase(exit.pid);
  return exits;
}

}  // namespace llmbench::harness
