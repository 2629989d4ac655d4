#include "reports/diagnose/postmortem/incidents.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <set>

#include <fmt/core.h>

#include "reports/diagnose/postmortem/citations.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

using Kind = Incident::Kind;

constexpr const char* shm_advice =
    "start the container with --shm-size=1g or more, or on Kubernetes mount an emptyDir with "
    "`medium: Memory` on /dev/shm.";

struct Meaning {
  Kind incident;
  FindingKind finding;
  bool blames_its_ranks;
  std::optional<CauseKind> cause;
  const char* remark;
  const char* advice;  // null where only more evidence helps
};

constexpr auto meanings = std::to_array<Meaning>(
    {{Kind::gpu_failure, FindingKind::dead_rank, true, CauseKind::gpu_error,
      "That is a fault of the hardware or its driver, and not of the program.",
      "take the machine out of service, keep the output of `nvidia-bug-report.sh`, and reset or "
      "replace the GPU."},
     {Kind::gpu_exception, FindingKind::dead_rank, true, CauseKind::gpu_error,
      "That is usually a fault in a kernel, and seldom one of the GPU.",
      "run again with CUDA_LAUNCH_BLOCKING=1 to find the kernel. If it happens on one GPU only, "
      "test that GPU."},
     {Kind::out_of_memory, FindingKind::dead_rank, true, CauseKind::oom_kill, "",
      "raise the job's memory limit, or lower the batch, the cache size or the number of loaders."},
     {Kind::node_failure,
      FindingKind::dead_rank,
      true,
      {},
      "",
      "read that machine's `journalctl -k -b -1`, and keep the job off it meanwhile."},
     {Kind::shm_full,
      FindingKind::shm_exhausted,
      false,
      {},
      "The ranks that report it only asked last.",
      shm_advice},
     {Kind::unbacked_page, FindingKind::shm_exhausted, false, CauseKind::signal,
      "This is inferred: NCCL 2.12 to 2.18 does not reserve its segments, so a full /dev/shm shows "
      "only as SIGBUS. A mapped file that was cut short does the same.",
      shm_advice},
     {Kind::shared_gpu,
      FindingKind::init_failure,
      true,
      {},
      "",
      "call torch.cuda.set_device(local_rank) before the first collective, and start no more ranks "
      "on a machine than CUDA_VISIBLE_DEVICES lists."},
     {Kind::no_rendezvous,
      FindingKind::init_failure,
      true,
      {},
      "",
      "check that every rank was started and reaches MASTER_ADDR, and NCCL_SOCKET_IFNAME. Run with "
      "NCCL_DEBUG=INFO, and analyze every machine's log."},
     {Kind::unequal_sizes,
      FindingKind::size_mismatch,
      false,
      {},
      "The rank that notices is not always the one that erred.",
      "run again with TORCH_DISTRIBUTED_DEBUG=DETAIL, or under `llmbench trace`, to see each "
      "rank's call."},
     {Kind::network_error,
      FindingKind::collective_stall,
      false,
      {},
      "A link that fails and a peer that dies without a word look alike from this end.",
      "read the log and `dmesg` of both ends, and check the link between them with `ibstat`."},
     {Kind::missed_barrier,
      FindingKind::missing_rank,
      true,
      {},
      "",
      "read the end of their output, or see what they do with `llmbench snapshot --pid PID`."},
     {Kind::unresponsive,
      FindingKind::dead_rank,
      true,
      {},
      "A process that is stopped, or cut off from the network, looks the same.",
      "see whether those processes still exist, and read `dmesg` on their machines."},
     {Kind::death, FindingKind::dead_rank, true, {}, "", "start from that line."},
     {Kind::lost_peer,
      FindingKind::dead_rank,
      false,
      {},
      "So a rank had gone, and the files do not show which.",
      "analyze every machine's log and `dmesg -T`."},
     {Kind::gave_up,
      FindingKind::collective_stall,
      false,
      {},
      "The files do not show which rank was waited for.",
      nullptr},
     {Kind::engine_timeout,
      FindingKind::host_stall,
      false,
      {},
      "The log shows only the server's side, and not which worker it waited for.",
      "while it hangs, run `llmbench snapshot --pid PID` on the server's process. To catch the "
      "next one, start the server with `llmbench trace -- COMMAND`."}});

}  // namespace

const Incident* first_incident(const Evidence& evidence, Kind kind) {
  const std::vector<Incident>& incidents = evidence.postmortem->incidents;
  const auto first = std::ranges::find(incidents, kind, &Incident::kind);
  return first != incidents.end() ? &*first : nullptr;
}

std::optional<Finding> find_incident(const Evidence& evidence, Kind kind) {
  constexpr size_t most_described = 3;
  const Meaning& meaning = *std::ranges::find(meanings, kind, &Meaning::incident);
  std::vector<const Incident*> distinct;
  std::set<int> ranks;
  for (const Incident& incident : evidence.postmortem->incidents) {
    if (incident.kind != kind) continue;
    ranks.insert(incident.ranks.begin(), incident.ranks.end());
    if (distinct.size() < most_described &&
        std::ranges::count(distinct, incident.description, &Incident::description) == 0)
      distinct.push_back(&incident);
  }
  if (distinct.empty()) return std::nullopt;

  Finding finding{.kind = meaning.finding,
                  .summary = capitalized(distinct[0]->description) + ".",
                  .involved = {ranks.begin(), ranks.end()},
                  .advice = meaning.advice != nullptr ? meaning.advice : capture_advice};
  if (meaning.blames_its_ranks) finding.culprits = finding.involved;
  if (!finding.culprits.empty() &&
      finding.summary.find(name_ranks(finding.culprits).substr(1)) == std::string::npos)
    finding.summary += fmt::format(" That is {}.", name_ranks(finding.culprits));
  if (kind == Kind::gave_up && !distinct[0]->ranks.empty())
    finding.summary += fmt::format(" That was on {}.", name_ranks(distinct[0]->ranks));
  const std::optional<int> signal = distinct[0]->signal;
  if (meaning.cause || signal)
    finding.cause = Cause{.kind = meaning.cause.value_or(CauseKind::signal), .signal = signal};
  if (*meaning.remark != '\0') finding.evidence.emplace_back(meaning.remark);
  for (const Incident* incident : distinct) cite(finding, evidence, incident->origin);
  return finding;
}

std::optional<Finding> find_bus_errors(const Evidence& evidence) {
  std::vector<int> ranks;
  for (const auto& [number, rank] : evidence.ranks) {
    if (rank.exit_origin && rank.exit->signal == SIGBUS) ranks.push_back(number);
  }
  std::optional<Finding> finding = find_incident(evidence, Kind::unbacked_page);
  if (!finding && ranks.size() < 2) return std::nullopt;
  if (!finding) {
    const Meaning& meaning = *std::ranges::find(meanings, Kind::unbacked_page, &Meaning::incident);
    finding =
        Finding{.kind = meaning.finding, .evidence = {meaning.remark}, .advice = meaning.advice};
  }
  finding->cause = Cause{.kind = CauseKind::signal, .signal = SIGBUS};
  finding->summary = fmt::format("{} died of SIGBUS, which points to a full /dev/shm.",
                                 ranks.empty() ? "A process" : capitalized(name_ranks(ranks)));
  if (ranks.empty()) return finding;
  finding->involved = ranks;
  cite(*finding, evidence, evidence.ranks.at(ranks[0]).exit_origin);
  return finding;
}

void adopt_culprits(Finding& finding, const std::optional<Finding>& by_waits) {
  if (!by_waits) return;
  const bool names_the_absent = by_waits->kind == FindingKind::dead_rank ||
                                by_waits->kind == FindingKind::missing_rank ||
                                by_waits->kind == FindingKind::kernel_stall;
  if (finding.culprits.empty() && names_the_absent && !by_waits->culprits.empty()) {
    finding.culprits = by_waits->culprits;
    finding.involved = by_waits->involved;
    finding.evidence.push_back(
        fmt::format("That it struck {} is inferred from the rest.", name_ranks(finding.culprits)));
  }
  finding.evidence.push_back("What the job saw: " + by_waits->summary);
  if (!by_waits->sources.empty() && std::ranges::count(finding.sources, by_waits->sources[0]) == 0)
    finding.sources.push_back(by_waits->sources[0]);
}

}  // namespace llmbench::reports
