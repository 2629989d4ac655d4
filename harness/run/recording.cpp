#include "harness/run/recording.h"

#include <unistd.h>

#include <array>
#include <cctype>
#include <cstring>
#include <ctime>

#include <fmt/chrono.h>

#include "harness/load/event_loop.h"
#include "harness/probe/process.h"
#include "harness/run/launch.h"
#include "reports/diagnose/diagnose.h"
#include "reports/readers/inputs.h"
#include "reports/render/render.h"
#include "reports/trace/symbols.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
namespace files = reports::run_folder;

std::string host_name() {
  std::array<char, 68> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Making traces/ is what claims a folder, so two runs at once cannot share one.
bool claim(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  const bool claimed = !error && !fs::exists(folder / files::manifest) &&
                       fs::create_directory(folder / files::traces, error);
  if (error) throw std::system_error(error, "cannot create the run folder " + folder.string());
  return claimed;
}

fs::path make_folder(const std::optional<fs::path>& chosen, std::string name) {
  if (chosen) {
    if (claim(*chosen)) return *chosen;
    throw std::runtime_error(chosen->string() +
                             " already holds a run; remove it, or give another --out");
  }
  name.resize(std::min<size_t>(name.size(), 64));
  for (char& letter : name) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '_') letter = '-';
  }
  const std::string stem =
      fmt::format("llmbench-runs/{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), name);
  for (int attempt = 1;; ++attempt) {
    fs::path folder = attempt == 1 ? stem : fmt::format("{}-{}", stem, attempt);
    if (claim(folder)) return folder;
  }
}

reports::Manifest stamped(reports::Manifest manifest) {
  manifest.host = host_name();
  manifest.started_at = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  return manifest;
}

bool is_visible(const trace::Header& header) {
  return header.pid_namespace == pid_namespace() &&
         host_name().compare(0, std::string::npos, header.host.data(),
                             strnlen(header.host.data(), header.host.size())) == 0;
}

// Empty if the process runs, or is where we cannot see it.
std::optional<reports::ProcessExit> exit_of(const trace::Header& header) {
  if (!is_visible(header)) return std::nullopt;
  const std::optional<ProcessStatus> status = process_status(header.pid);
  if (!status) return reports::ProcessExit{header.pid, now_ns()};
  if (status->has_ended()) return make_exit(header.pid, status->wait_status);
  return std::nullopt;
}

std::span<const trace::LaneHeader> lanes_of(const trace::Header& header) {
  return std::span(header.lanes).first(std::min(header.lane_count, trace::max_lanes));
}

}  // namespace

Recording::Recording(const std::optional<fs::path>& folder, reports::Manifest manifest)
    : stall_(manifest.stall_s),
      folder_(make_folder(folder, manifest.name)),
      writer_(folder_, stamped(std::move(manifest))) {}

std::vector<reports::ProcessExit> Recording::observe() {
  std::vector<reports::ProcessExit> exits;
  for (const fs::path& file : trace::list_traces(traces())) {
    const auto header = ended_traces_.contains(file) ? std::nullopt : trace::peek_header(file);
    if (!header) continue;
    const std::optional<reports::ProcessExit> exit = exit_of(*header);
    const auto lanes = lanes_of(*header);
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      if (lanes[lane].progress == 0) continue;  // it has no communicator, so it is not a rank
      rank_pids_.insert(header->pid);
      watchdogs_[{file, lane}].observe(lanes[lane].progress, now_ns());
      if (exit) watchdogs_.erase({file, lane});
    }
    if (exit) ended_traces_.insert(file);
    if (exit && is_rank(header->pid)) exits.push_back(*exit);
  }
  return exits;
}

std::set<Recording::RankId> Recording::stalled_ranks() const {
  std::set<RankId> stalled;
  for (const auto& [rank, watchdog] : watchdogs_) {
    if (watchdog.quiet() >= stall_) stalled.insert(rank);
  }
  return stalled;
}

void Recording::capture(reports::Ending ending) {
  reports::Capture capture{ending};
  for (const fs::path& file : trace::list_traces(traces())) {
    const std::optional<trace::Header> header = trace::peek_header(file);
    if (!header) continue;
    reports::TraceMark& mark = capture.traces[file.filename()];
    mark.definition_bytes = header->definition_bytes_used;
    for (const trace::LaneHeader& lane : lanes_of(*header)) {
      // Half the limit, since the ranks of one hang stop a little after each other.
      const auto watchdog = watchdogs_.find({file, mark.lanes.size()});
      mark.lanes.push_back(
          {lane.calls, watchdog != watchdogs_.end() && watchdog->second.quiet() < stall_ / 2});
    }
  }
  capture.time_ns = now_ns();
  writer_.captured(capture);
}

reports::Report Recording::analyze() const {
  trace::Symbols::capture(traces());
  return reports::diagnose(reports::read_evidence({&folder_, 1}));
}

void Recording::save(const reports::Report& report) const {
  reports::replace_file(folder_ / files::report, reports::render_json(report));
}

void Recording::trim_traces() const {
  for (const fs::path& file : trace::list_traces(traces())) {
    const std::optional<trace::Header> header = trace::peek_header(file);
    if (header && exit_of(*header)) trace::trim(file);
  }
}

}  // namespace llmbench::harness
