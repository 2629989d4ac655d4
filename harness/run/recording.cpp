#include "harness/run/recording.h"

#include <unistd.h>

#include <array>
#include <cctype>
#include <cstring>
#include <ctime>

#include <fmt/chrono.h>

#include "harness/load/event_loop.h"
#include "harness/probe/process.h"
#include "reports/diagnose/diagnose.h"
#include "reports/readers/inputs.h"
#include "reports/readers/snapshot_file.h"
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

}  // namespace

bool is_visible(const trace::Header& header) {
  return header.pid_namespace == pid_namespace() &&
         host_name().compare(0, std::string::npos, header.host.data(),
                             strnlen(header.host.data(), header.host.size())) == 0;
}

bool has_ended(const trace::Header& header) {
  if (!is_visible(header)) return false;
  const std::optional<ProcessStatus> status = process_status(header.pid);
  return !status || status->has_ended();
}

std::span<const trace::LaneHeader> lanes_of(const trace::Header& header) {
  return std::span(header.lanes).first(std::min(header.lane_count, trace::max_lanes));
}

Recording::Recording(const std::optional<fs::path>& folder, reports::Manifest manifest)
    : folder_(make_folder(folder, manifest.name)), writer_(folder_, stamped(std::move(manifest))) {}

void Recording::capture(reports::Ending ending, const reports::Snapshot* snapshot,
                        const IsAdvancing& is_advancing) {
  reports::Capture capture{.ending = ending, .has_snapshot = snapshot != nullptr};
  for (const fs::path& file : trace::list_traces(traces())) {
    if (!trace::peek_header(file)) continue;
    const trace::Reader trace(file);
    reports::TraceMark& mark = capture.traces[file.filename()];
    mark.definition_bytes = trace.header().definition_bytes_used;
    mark.open_ranges = trace.open_ranges();
    for (const trace::LaneHeader& lane : lanes_of(trace.header()))
      mark.lanes.push_back({lane.calls, is_advancing && is_advancing(file, mark.lanes.size())});
  }
  capture.time_ns = now_ns();
  if (snapshot != nullptr) reports::write_snapshot(folder_ / files::snapshot, *snapshot);
  writer_.captured(capture);
}

reports::Report Recording::analyze() const {
  trace::Symbols::capture(traces());
  return reports::diagnose(reports::read_evidence({&folder_, 1}));
}

void Recording::save(const reports::Report& report) const {
  reports::replace_file(folder_ / files::report, reports::render_json(report));
}

void Recording::freeze_traces() const {
  for (const fs::path& file : trace::list_traces(traces())) {
    const std::optional<trace::Header> header = trace::peek_header(file);
    if (header && header->lane_count > 0 && (header->flags & trace::flag::keeps_all) == 0)
      trace::freeze(file);
  }
}

void Recording::trim_traces() const {
  for (const fs::path& file : trace::list_traces(traces())) {
    const std::optional<trace::Header> header = trace::peek_header(file);
    if (header && has_ended(*header)) trace::trim(file);
  }
}

}  // namespace llmbench::harness
