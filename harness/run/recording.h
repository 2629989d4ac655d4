#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "harness/run/watchdog.h"
#include "reports/model/report.h"
#include "reports/readers/run_folder.h"

namespace llmbench::harness {

// A run folder while it is being filled, for `run` and `trace` alike.
class Recording {
 public:
  // With no `folder`, a new one under llmbench-runs/. Refuses one that already holds a run.
  Recording(const std::optional<std::filesystem::path>& folder, reports::Manifest manifest);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path traces() const { return folder_ / reports::run_folder::traces; }
  reports::RunWriter& writer() { return writer_; }

  // Reads only the traces' headers and /proc, so it is cheap enough to poll. Returns the ranks that
  // have ended since the last call.
  std::vector<reports::ProcessExit> observe();
  // Live ranks whose calls have stood still for the stall limit, as a trace and a lane.
  using RankId = std::pair<std::filesystem::path, size_t>;
  std::set<RankId> stalled_ranks() const;
  bool is_rank(int pid) const { return rank_pids_.contains(pid); }

  // Marks now as the moment that the report is about.
  void capture(reports::Ending ending);

  // Resolves source lines, and diagnoses the folder as `llmbench analyze` would.
  reports::Report analyze() const;
  void save(const reports::Report& report) const;

  // Frees the space that traces had reserved. Those of live processes are left alone.
  void trim_traces() const;

 private:
  std::chrono::duration<double> stall_;
  std::filesystem::path folder_;
  reports::RunWriter writer_;
  std::set<int> rank_pids_;
  std::map<RankId, Watchdog> watchdogs_;
  std::set<std::filesystem::path> ended_traces_;
};

}  // namespace llmbench::harness
