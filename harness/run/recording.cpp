#include "harness/run/recording.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <utility>
#include <vector>

#include <fmt/chrono.h>

#include "harness/probe/clocks.h"
#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"
#include "harness/run/job_share.h"
#include "harness/run/page_file.h"
#include "harness/run/provenance.h"
#include "harness/run/redactor.h"
#include "reports/diagnose/diagnose.h"
#include "reports/readers/inputs.h"
#include "reports/readers/kernel_status.h"
#include "reports/readers/latest.h"
#include "reports/readers/snapshot_file.h"
#include "reports/render/html/page.h"
#include "reports/render/render.h"
#include "reports/trace/symbols.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
namespace files = reports::run_folder;

// Over all ranks. They take about 14 MiB.
constexpr uint64_t calls_in_a_glance = 1 << 17;

std::string host_name() {
  std::array<char, 68> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

reports::Manifest stamped(reports::Manifest manifest) {
  manifest.host = host_name();
  manifest.started_at = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  if (manifest.command == "trace") manifest.part = name_of_part(manifest.host);
  return manifest;
}

// On a network file system, other machines see a mapping's pages only once they are written back.
void flush(const fs::path& file) {
  if (const OwnedFd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC)); fd) fdatasync(fd.get());
}

// Its process has ended, though another may have the pid now.
bool is_left_over(const fs::path& file) {
  const std::optional<trace::Header> header = trace::peek_header(file);
  if (!header || !is_visible(*header)) return false;
  const std::string maps = read_proc(header->pid, "maps");
  return has_ended(*header) || (!maps.empty() && maps.find(file.filename()) == std::string::npos);
}

Analysis diagnosed(reports::Evidence evidence) {
  reports::Report report = reports::diagnose(evidence);
  return {std::move(evidence), std::move(report)};
}

}  // namespace

bool is_visible(const trace::Header& header) {
  return header.pid_namespace == pid_namespace() &&
         host_name().compare(0, std::string::npos, header.host.data(),
                             strnlen(header.host.data(), header.host.size())) == 0;
}

bool has_ended(const trace::Header& header) {
  return is_visible(header) && !is_alive(header.pid);
}

std::span<const trace::LaneHeader> lanes_of(const trace::Header& header) {
  return std::span(header.lanes).first(std::min(header.lane_count, trace::max_lanes));
}

Recording::Recording(const std::optional<fs::path>& folder, reports::Manifest manifest,
                     std::optional<Rings> rings)
    : rings_(std::move(rings)),
      manifest_(stamped(std::move(manifest))),
      claim_(folder, manifest_),
      folder_(claim_.folder()),
      shared_folder_(folder.value_or(folder_)),
      writer_(folder_, manifest_) {
  if (!rings_) return;
  if (!rings_->is_borrowed) label_rings(*rings_, folder_);
  for (const fs::path& file : trace::list_traces(rings_->folder)) {
    if (is_left_over(file)) left_out_.insert(file);
  }
}

Recording::~Recording() {
  std::error_code ignored;
  if (rings_ && !rings_->is_borrowed && !holds_the_only_copy_)
    fs::remove_all(rings_->folder, ignored);
}

std::vector<fs::path> Recording::live_traces() const {
  std::vector<fs::path> files = trace::list_traces(rings());
  std::erase_if(files, [this](const fs::path& file) { return left_out_.contains(file); });
  return files;
}

void Recording::capture(Moment moment) {
  reports::Capture& capture = moment.capture;
  std::vector<fs::path> marked;
  for (const fs::path& file : live_traces()) {
    if (!trace::peek_header(file) || (moment.includes && !moment.includes(file))) continue;
    const trace::Reader trace(file);
    reports::TraceMark& mark = capture.traces[file.filename()];
    mark.definition_bytes = trace.header().definition_bytes_used;
    mark.open_ranges = trace.open_ranges();
    for (const trace::LaneHeader& lane : lanes_of(trace.header())) {
      mark.lanes.push_back(
          {lane.calls, moment.is_advancing && moment.is_advancing(file, mark.lanes.size())});
    }
    marked.push_back(file);
  }
  capture.time_ns = now_ns();
  reports::capture_kernels(rings(), folder_, capture.time_ns);
  const reports::Snapshot* snapshot = moment.snapshot ? moment.snapshot() : nullptr;
  capture.has_snapshot = snapshot != nullptr;
  if (capture.has_snapshot) reports::write_snapshot(folder_ / files::snapshot, *snapshot);
  if (rings_ && moment.copies_rings) {
    holds_the_only_copy_ = true;
    for (const fs::path& file : marked) copy_trace(file, traces());
    holds_the_only_copy_ = false;
  }
  if (moment.copies_rings) hide_secrets();
  if (!rings_ && reports::list_parts(shared_folder_).size() > 1)
    std::ranges::for_each(marked, flush);
  writer_.captured(capture);
}

void Recording::capture(reports::Ending ending) {
  Moment moment;
  moment.capture.ending = ending;
  capture(std::move(moment));
}

Analysis Recording::analyze() const {
  trace::Symbols::capture(traces());
  const auto has_had_a_look = [this](const reports::Run& run) {
    return run.manifest.part == manifest_.part ||
           (run.capture &&
            (run.capture->has_snapshot || run.capture->ending != reports::Ending::stalled));
  };
  return diagnosed(reports::read_evidence({&shared_folder_, 1}, has_had_a_look));
}

Analysis Recording::glance() const {
  return diagnosed(reports::read_latest_evidence(folder_, rings(), calls_in_a_glance));
}

void Recording::save(const Analysis& analysis) const {
  reports::replace_file(folder_ / files::report, reports::render_json(analysis.report));
  save_page(folder_, [&] { return reports::render_html(analysis.evidence, analysis.report); });
}

// `run` and `snapshot` know more of their server's secrets, and see to this themselves.
void Recording::hide_secrets() const {
  if (manifest_.command == "trace")
    Redactor(secrets_of(command_of(getpid()))).overwrite_evidence(folder_, traces());
}

void Recording::trim_traces() const {
  hide_secrets();
  if (rings_) return;  // copies are trimmed as they are made
  for (const fs::path& file : trace::list_traces(traces())) {
    const std::optional<trace::Header> header = trace::peek_header(file);
    if (header && has_ended(*header)) trace::trim(file);
  }
}

}  // namespace llmbench::harness
