#include "reports/diagnose/diagnose.h"

#include <algorithm>

#include "reports/diagnose/deaths.h"
#include "reports/diagnose/doubts.h"
#include "reports/diagnose/leaks.h"
#include "reports/diagnose/mismatch.h"
#include "reports/diagnose/performance.h"
#include "reports/diagnose/requests.h"
#include "reports/diagnose/shared_memory.h"
#include "reports/diagnose/stall.h"

namespace llmbench::reports {
namespace {

// In this order each can cause the next: ranks abort on the timeout or the garbage of a mismatch,
// die when shared memory runs out, and wait for the dead.
std::optional<Finding> find_root_cause(const Evidence& evidence, const CallIndex& index,
                                       const WaitGraph& graph) {
  if (auto mismatch = find_mismatch(evidence, index)) return mismatch;
  if (auto mismatch = find_transfer_mismatch(evidence, index)) return mismatch;
  if (auto shortage = find_shm_exhaustion(evidence)) return shortage;
  if (auto death = find_death(evidence, index, graph)) return death;
  if (evidence.ended_by(Ending::stalled)) return explain_stall(evidence, index, graph);
  return std::nullopt;
}

// A stall with no cause of its own, at about the request at which something was to run out.
bool follows_from(const Finding& stall, const Finding& leak) {
  const std::optional<int64_t> due = leak.leak->exhausted_at_request;
  return stall.kind == FindingKind::host_stall && !stall.cause && due &&
         !stall.requests_in_flight.empty() && stall.requests_in_flight.back() >= *due - *due / 4;
}

}  // namespace

Report diagnose(const Evidence& evidence) {
  const CallIndex index(evidence);
  const WaitGraph graph(evidence, index);
  Report report{.notes = list_remarks(evidence, index)};
  for (const auto& [number, rank] : evidence.ranks) {
    report.ranks.push_back({number, rank.host, rank.pid, rank.collectives});
  }
  if (const auto& run = evidence.run) {
    report.manifest = run->manifest;
    report.stages = measure_stages(*run);
    report.gates = check_gates(run->manifest.gates, report.stages);
  }

  report.findings = find_leaks(evidence);
  if (auto finding = find_root_cause(evidence, index, graph)) {
    if (evidence.run) add_requests(*finding, evidence, index);
    const bool follows = !report.findings.empty() && follows_from(*finding, report.findings[0]);
    report.findings.insert(report.findings.begin() + (follows ? 1 : 0), std::move(*finding));
  }
  if (!report.findings.empty()) {
    report.verdict = Verdict::fault;
    return report;
  }

  const std::vector<std::string> doubts = list_doubts(evidence, report, index, graph);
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
