#include "reports/diagnose/diagnose.h"

#include <algorithm>

#include <fmt/core.h>

#include "reports/diagnose/deaths.h"
#include "reports/diagnose/mismatch.h"
#include "reports/diagnose/performance.h"
#include "reports/diagnose/stall.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

// A mismatch comes first because it also kills: ranks abort on the timeout or the garbage it
// causes.
std::optional<Finding> find_root_cause(const Evidence& evidence, const CallIndex& index,
                                       const WaitGraph& graph) {
  if (auto mismatch = find_mismatch(evidence, index)) return mismatch;
  if (auto death = find_death(evidence, graph)) return death;
  if (evidence.ended_by(Ending::stalled)) return explain_stall(evidence, index, graph);
  return std::nullopt;
}

// When the last rank on the supervisor's machine reached the finding's collective.
std::optional<int64_t> moment_of(const Finding& finding, const Evidence& evidence,
                                 const CallIndex& index) {
  std::optional<int64_t> moment;
  if (!finding.seq) return moment;
  for (const int rank : finding.involved) {
    const Call* call = index.find(*finding.communicator, rank, *finding.seq);
    if (call != nullptr && evidence.ranks.at(rank).host == evidence.run->manifest.host) {
      moment = std::max(moment.value_or(0), call->called_ns);
    }
  }
  return moment;
}

void add_requests_in_flight(Finding& finding, const Evidence& evidence, const CallIndex& index) {
  const std::optional<int64_t> moment = moment_of(finding, evidence, index);
  int64_t newest_ns = 0;
  for (const RequestRecord& request : evidence.run->requests) {
    const bool in_flight = moment ? request.sent_ns <= *moment && *moment <= request.ended_ns
                                  : request.outcome == Outcome::hung;
    if (!in_flight) continue;
    finding.requests_in_flight.push_back(request.id);
    newest_ns = std::max(newest_ns, request.sent_ns);
  }
  const std::vector<int64_t>& ids = finding.requests_in_flight;
  if (ids.empty()) return;
  constexpr size_t most_listed = 16;
  std::string line =
      ids.size() > most_listed
          ? "In flight: " + counted(ids.size(), "request")
          : fmt::format("In flight: request{} {}", ids.size() > 1 ? "s" : "", list_numbers(ids));
  if (moment) {
    line += fmt::format(", {}sent {:.1f} ms before", ids.size() > 1 ? "the newest " : "",
                        static_cast<double>(*moment - newest_ns) / 1e6);
  }
  finding.evidence.push_back(line + ".");
}

// Why finding nothing would not show that the job was healthy.
std::vector<std::string> reasons_for_doubt(const Evidence& evidence, const Report& report,
                                           const WaitGraph& graph) {
  std::vector<std::string> doubts;
  const bool under_load = evidence.run && evidence.run->manifest.command == "run";
  if (evidence.run && !evidence.run->capture) {
    doubts.emplace_back("The run has no recorded end: llmbench was killed, or is still running.");
  } else if (under_load && evidence.ended_by(Ending::interrupted)) {
    doubts.emplace_back("The run was interrupted. The figures are of what had completed.");
  } else if (evidence.ended_by(Ending::never_ready)) {
    doubts.emplace_back("The server never became ready; see server.log.");
  }
  if (evidence.damaged) doubts.emplace_back("Part of the evidence is damaged.");
  if (!under_load && evidence.recorded_calls == 0) {
    doubts.emplace_back(
        "No NCCL call was recorded. The program made none, links NCCL statically, or dropped "
        "LD_PRELOAD on its way to the ranks.");
  }
  if (!under_load && !is_idle(evidence, graph)) {
    const Wait& wait = graph.waits().front();
    doubts.push_back(fmt::format("Rank {} had not finished {}, but no stall was observed.",
                                 wait.rank, describe_placed_call(evidence, *wait.call)));
  }
  for (const GateResult& result : report.gates) {
    if (result.value) continue;
    doubts.push_back(
        fmt::format("Stage {} has no samples of {}.", result.stage + 1, result.gate.metric));
  }
  return doubts;
}

}  // namespace

Report diagnose(const Evidence& evidence) {
  Report report{.notes = evidence.notes};
  for (const auto& [number, rank] : evidence.ranks) {
    report.ranks.push_back({number, rank.host, rank.pid, rank.collectives});
  }
  if (const auto& run = evidence.run) {
    report.manifest = run->manifest;
    report.stages = measure_stages(*run);
    report.gates = check_gates(run->manifest.gates, report.stages);
    if (run->manifest.command == "run" && evidence.recorded_calls == 0) {
      report.notes.emplace_back(
          run->manifest.traced ? "The server made no NCCL call that the tracer could see."
                               : "The server was not traced, so its collectives were not checked.");
    }
  }

  const CallIndex index(evidence);
  const WaitGraph graph(evidence, index);
  if (auto finding = find_root_cause(evidence, index, graph)) {
    if (evidence.run) add_requests_in_flight(*finding, evidence, index);
    report.findings.push_back(std::move(*finding));
    report.verdict = Verdict::fault;
    return report;
  }

  const std::vector<std::string> doubts = reasons_for_doubt(evidence, report, graph);
  report.notes.insert(report.notes.end(), doubts.begin(), doubts.end());
  const auto failed = [](const GateResult& result) { return result.value && !result.passed; };
  if (std::ranges::any_of(report.gates, failed)) {
    report.verdict = Verdict::regression;
  } else if (!doubts.empty()) {
    report.verdict = Verdict::inconclusive;
  }
  return report;
}

}  // namespace llmbench::reports
