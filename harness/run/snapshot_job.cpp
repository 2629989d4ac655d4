#include "harness/run/snapshot_job.h"

#include <algorithm>
#include <functional>
#include <vector>

#include <fmt/core.h>

#include "harness/probe/clocks.h"
#include "harness/probe/process.h"
#include "harness/probe/snapshot.h"
#include "harness/probe/software.h"
#include "harness/run/found_traces.h"
#include "harness/run/provenance.h"
#include "harness/run/recording.h"
#include "harness/run/redactor.h"
#include "reports/model/wording.h"

namespace llmbench::harness {

using namespace std::chrono_literals;

// Nothing has shown yet that the job stands still, so the looks are further apart than at a stall.
constexpr SnapshotOptions patient{.interval = 2s, .budget = 20s};
constexpr double still_s = std::chrono::duration<double>(patient.interval).count();

SnapshotResult snapshot_job(pid_t pid, const std::optional<std::filesystem::path>& folder) {
  std::vector<pid_t> pids = job_of(pid);
  if (pids.empty() || !is_alive(pid))
    throw std::runtime_error(fmt::format("there is no process with pid {}", pid));
  const FoundTraces traces(pids);
  for (const pid_t peer : traces.live_processes()) {
    if (std::ranges::count(pids, peer) == 0) pids.push_back(peer);
  }
  Recording recording(folder, {.command = "snapshot",
                               .name = "snapshot",
                               .server = reports::describe_process(process_name(pid), pid),
                               .traced = !traces.empty(),
                               .stall_s = traces.empty() ? 0 : still_s,
                               .provenance = provenance_of(command_of(pid))});
  recording.writer().software_seen(identify_software(pids));
  reports::Snapshot snapshot = take_snapshot(pids, patient);
  if (traces.are_out_of_reach()) {
    snapshot.missing.emplace_back(
        "The job has traces in a container. Run this command in there to have them read.");
  }
  for (const pid_t rank : traces.ended_ranks()) recording.writer().process_exited({rank, now_ns()});
  traces.copy_to(recording.traces());
  Recording::Moment moment;
  moment.capture.ending = reports::Ending::stalled;
  moment.snapshot = [&] { return &snapshot; };
  moment.is_advancing = std::bind_front(&FoundTraces::has_advanced, &traces);
  recording.capture(std::move(moment));
  std::vector<std::string> secrets;
  for (const pid_t member : pids)
    std::ranges::move(secrets_of(command_of(member)), std::back_inserter(secrets));
  Redactor(secrets).overwrite_evidence(recording.folder(), recording.traces());
  Analysis analysis = recording.analyze();
  recording.save(analysis);
  // As the folder has it, without the secrets.
  if (analysis.evidence.snapshot) snapshot = std::move(*analysis.evidence.snapshot);
  return {std::move(snapshot), std::move(analysis.report), recording.folder()};
}

}  // namespace llmbench::harness
