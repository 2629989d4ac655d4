#include "reports/diagnose/diagnose.h"

#include <algorithm>

#include <fmt/core.h>

#include "reports/diagnose/deaths.h"
#include "reports/diagnose/doubts.h"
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
  if (auto mismatch = find_transfer_mismatch(evidence, index)) return mismatch;
  if (auto death = find_death(evidence, graph)) return death;
  if (evidence.ended_by(Ending::stalled)) return explain_stall(evidence, index, graph);
  return std::nullopt;
}

// When the last rank on the supervisor's machine reached the finding's collective.
std::optional<int64_t> moment_of(const Finding& finding, const Evidence& evidence,
                                 const CallIndex& index) {
  std::optional<int64_t> moment;
  if (!finding.seq || finding.is_about_transfer()) return moment;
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
    const bool in_flight = moment ? request.sent_ns <= *moment && (*moment <= request.ended_ns ||
                                                                   request.outcome == Outcome::hung)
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

}  // namespace

Report diagnose(const Evidence& evidence) {
  Report report{.notes = list_remarks(evidence)};
  for (const auto& [number, rank] : evidence.ranks) {
    report.ranks.push_back({number, rank.host, rank.pid, rank.collectives});
  }
  if (const auto& run = evidence.run) {
    report.manifest = run->manifest;
    report.stages = measure_stages(*run);
    report.gates = check_gates(run->manifest.gates, report.stages);
  }

  const CallIndex index(evidence);
  const WaitGraph graph(evidence, index);
  if (auto finding = find_root_cause(evidence, index, graph)) {
    if (evidence.run) add_requests_in_flight(*finding, evidence, index);
    report.findings.push_back(std::move(*finding));
    report.verdict = Verdict::fault;
    return report;
  }

  const std::vector<std::string> doubts = list_doubts(evidence, report, graph);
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
