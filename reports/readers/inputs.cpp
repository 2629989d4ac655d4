#include "reports/readers/inputs.h"

#include <stdexcept>

#include <fmt/core.h>

#include "reports/model/snapshot_ranks.h"
#include "reports/readers/resource_log.h"
#include "reports/readers/run_folder.h"
#include "reports/readers/snapshot_file.h"
#include "reports/readers/traces.h"
#include "reports/trace/reader.h"

namespace llmbench::reports {
namespace {

namespace fs = std::filesystem;

bool is_run_folder(const fs::path& path) {
  return fs::is_directory(path) && fs::exists(path / run_folder::manifest);
}

std::vector<fs::path> traces_at(const fs::path& path) {
  if (!fs::exists(path))
    throw std::runtime_error(fmt::format("{}: no such file or folder", path.string()));
  if (is_run_folder(path)) return trace::list_traces(path / run_folder::traces);
  if (trace::peek_header(path) || path.extension() == ".trace") return {path};
  std::vector<fs::path> files = trace::list_traces(path);
  if (files.empty()) files = trace::list_traces(path / run_folder::traces);
  if (files.empty()) {
    throw std::runtime_error(
        fmt::format("{}: not a run folder, a trace or a folder of traces", path.string()));
  }
  return files;
}

}  // namespace

std::vector<fs::path> find_traces(std::span<const fs::path> paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    for (fs::path& file : traces_at(path)) files.push_back(std::move(file));
  }
  return files;
}

Evidence read_evidence(std::span<const fs::path> paths) {
  const std::vector<fs::path> traces = find_traces(paths);
  Evidence evidence;
  for (const fs::path& path : paths) {
    if (!is_run_folder(path)) continue;
    if (evidence.run) throw std::runtime_error("give one run folder at a time");
    evidence.run = read_run(path, evidence.notes);
    evidence.damaged = evidence.run->damaged;
    evidence.resources = read_resources(path / run_folder::resources, evidence.notes);
    if (evidence.run->capture && evidence.run->capture->has_snapshot)
      evidence.snapshot = read_snapshot(path / run_folder::snapshot, evidence.notes);
  }
  read_traces(traces, evidence);
  if (evidence.ranks.empty() && evidence.snapshot) {
    for (const auto& [number, process] : processes_by_rank(*evidence.snapshot))
      evidence.ranks[number] = {number, evidence.snapshot->host, process->pid, process->parent_pid};
  }
  return evidence;
}

}  // namespace llmbench::reports
