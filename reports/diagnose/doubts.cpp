#include "reports/diagnose/doubts.h"

#include <algorithm>

#include <fmt/core.h>

#include "reports/diagnose/bypass.h"
#include "reports/diagnose/counters.h"
#include "reports/diagnose/host_stall.h"
#include "reports/diagnose/idleness.h"
#include "reports/diagnose/kernels.h"
#include "reports/diagnose/load_doubts.h"
#include "reports/diagnose/postmortem/postmortem.h"
#include "reports/diagnose/short_silence.h"
#include "reports/diagnose/stall.h"
#include "reports/diagnose/stragglers.h"
#include "reports/diagnose/unseen.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

using Lines = std::vector<std::string>;

std::string place_of_part(const Evidence& evidence, int part) {
  return evidence.part_count() > 1 ? " on " + evidence.run_of(part).manifest.host : "";
}

void remark_on_silence(const Evidence& evidence, Lines& lines) {
  if (evidence.recorded_calls > 0) return;
  if (evidence.run && !evidence.run->manifest.traced) {
    lines.emplace_back("The job was not traced, so its collectives were not checked.");
    return;
  }
  lines.emplace_back("No NCCL or torch.distributed call was recorded.");
  for (const std::string& reason : evidence.why_no_calls) lines.back() += " " + reason;
  if (evidence.why_no_calls.empty()) {
    lines.back() +=
        " The program made none, links NCCL statically, or dropped LD_PRELOAD on its way to the "
        "ranks.";
  }
  if (evidence.run && evidence.run->under_load())
    lines.back() += " For a server that makes none, set `trace: false`.";
}

void remark_on_failed_calls(const Evidence& evidence, Lines& lines) {
  constexpr size_t most_shown = 4;
  size_t shown = 0;
  for (const auto& [number, rank] : evidence.ranks) {
    const auto call = std::ranges::find_if(rank.calls, &Call::failed);
    if (call == rank.calls.end() || shown++ >= most_shown) continue;
    lines.push_back(fmt::format("On rank {}, {} returned {}.", number,
                                describe_placed_call(evidence, *call),
                                trace::result_name(call->result)));
  }
}

// Each part has its own moment of capture.
bool finished_in_another_part(const Evidence& evidence, const CallIndex& index, const Wait& wait) {
  return wait.on.empty() && std::ranges::any_of(evidence.ranks, [&](const auto& entry) {
           const Call* theirs = index.find(wait.call->communicator, entry.first, wait.call->seq);
           return entry.second.part != evidence.ranks.at(wait.rank).part && theirs != nullptr &&
                  theirs->signature == wait.call->signature &&
                  theirs->progress == Progress::finished;
         });
}

std::string snapshot_command(const Evidence& evidence, const Wait& wait) {
  const Rank& rank = evidence.ranks.at(wait.rank);
  return fmt::format("`llmbench snapshot --pid {}` on {}", rank.pid, printable(rank.host));
}

// Traces alone do not say when they were read, so a hang and a call under way look alike.
void tell_how_to_settle(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph,
                        const Wait& wait, Lines& lines) {
  if (const std::vector<int> cycle = graph.cycle(); !cycle.empty()) {
    lines.push_back(
        fmt::format("The traces end with {} waiting for each other.", name_ranks(cycle)));
  } else if (const auto awaited = ranks_holding_up(evidence, index, graph); !awaited.empty()) {
    lines.push_back(fmt::format("The traces end with a wait for {}.", name_ranks(awaited)));
    if (const Rank& rank = evidence.ranks.at(awaited[0]); !rank.calls.empty()) {
      lines.back() += fmt::format(" The last call of rank {} was {}.", rank.number,
                                  describe_placed_call(evidence, rank.calls.back()));
    }
  }
  lines.push_back(fmt::format(
      "No supervisor watched the job, so a hang cannot be told from a pause. If it still runs, {} "
      "settles that. If not, run it under `llmbench trace`.",
      snapshot_command(evidence, wait)));
}

void remark_on_recoveries(const Run& run, Lines& lines) {
  constexpr size_t most_shown = 3;
  const size_t unshown = run.recoveries.size() - std::min(run.recoveries.size(), most_shown);
  if (unshown > 0) lines.push_back("The job got over " + counted(unshown, "earlier fault") + ".");
  for (const Recovery& recovery : std::span(run.recoveries).subspan(unshown)) {
    lines.push_back(
        fmt::format("At {} there was a fault that the job got over, kept in incidents/{}: {}",
                    recovery.at, recovery.incident, recovery.summary));
  }
}

// Its ranks were on GPUs, and nothing watched their kernels.
bool lacks_kernel_names(const Evidence& evidence) {
  return evidence.stalled() && evidence.run && evidence.run->manifest.traced &&
         !evidence.resources.gpus.empty() && evidence.kernels.empty();
}

void doubt_traces(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph,
                  Lines& lines) {
  if (const auto stall = describe_server_stall(evidence)) lines.push_back(*stall);
  if (evidence.recorded_calls == 0 && !counters_advanced(evidence))
    lines.emplace_back("Without calls, a healthy job cannot be told from a hung one.");
  const auto wait = std::ranges::find_if_not(graph.waits(), [&](const Wait& one) {
    return finished_in_another_part(evidence, index, one) || was_under_way(evidence, one);
  });
  if (wait != graph.waits().end() && !is_idle(evidence, index, graph) &&
      (evidence.is_partial || evidence.part_count() > 1 || !evidence.ended_by(Ending::stalled))) {
    lines.push_back(fmt::format(
        "Rank {} had not finished {}, {}.", wait->rank, describe_placed_call(evidence, *wait->call),
        evidence.ended_by(Ending::stalled) ? "which may be a hang or a wait for work"
                                           : "but no stall was observed"));
    if (!evidence.run) tell_how_to_settle(evidence, index, graph, *wait, lines);
  }
  if (evidence.is_partial) lines.emplace_back("A part of a job cannot show that all is well.");
  for (int part = 0; part < evidence.part_count(); ++part) {
    const ProcessExit* command = evidence.run_of(part).root_exit();
    if (command == nullptr || command->code == 0) continue;
    lines.push_back(fmt::format("The command{} {}, and the trace does not show why.",
                                place_of_part(evidence, part), describe_exit(*command)));
  }
}

}  // namespace

Lines list_remarks(const Evidence& evidence, const CallIndex& index) {
  Lines lines = evidence.notes;
  if (evidence.postmortem)
    std::ranges::move(remark_on_postmortem(evidence), std::back_inserter(lines));
  if (!is_first_hand(evidence)) return lines;
  remark_on_silence(evidence, lines);
  if (const auto unseen = describe_unseen(evidence)) lines.push_back(*unseen);
  if (evidence.run) std::ranges::copy(evidence.run->manifest.notes, std::back_inserter(lines));
  if (evidence.run && evidence.run->under_load()) remark_on_load(*evidence.run, lines);
  if (evidence.run) remark_on_recoveries(*evidence.run, lines);
  if (lacks_kernel_names(evidence)) {
    lines.emplace_back(
        "No kernel was watched, so a GPU that is stuck in one, such as an engine's own all-reduce, "
        "does not show. `--kernel-names on` would name it.");
  }
  remark_on_failed_calls(evidence, lines);
  if (const auto straggler = find_straggler(evidence, index)) lines.push_back(describe(*straggler));
  std::ranges::move(remark_on_kernels(evidence), std::back_inserter(lines));
  std::ranges::move(describe_bypasses(evidence), std::back_inserter(lines));
  if (evidence.snapshot && evidence.ended_by(Ending::stalled))
    std::ranges::copy(evidence.snapshot->missing, std::back_inserter(lines));
  return lines;
}

Lines list_doubts(const Evidence& evidence, const Report& report, const CallIndex& index,
                  const WaitGraph& graph) {
  Lines lines;
  for (int part = 0; part < evidence.part_count(); ++part) {
    if (evidence.run_of(part).capture) continue;
    lines.push_back(
        fmt::format("The run{} has no recorded end: llmbench was killed, could not write, or "
                    "is still running.",
                    place_of_part(evidence, part)));
  }
  if (const auto excuse = excuse_stall(evidence, index, graph)) lines.push_back(*excuse);
  if (may_be_replaying(evidence, graph))
    lines.emplace_back("No reply came in time, but the ranks may be replaying CUDA graphs unseen.");
  if (evidence.damaged) lines.emplace_back("Part of the evidence is damaged.");
  if (evidence.run && evidence.run->under_load()) {
    doubt_load(evidence, report, lines);
  } else if (!is_first_hand(evidence)) {
    std::ranges::move(doubt_postmortem(evidence, graph), std::back_inserter(lines));
  } else {
    doubt_traces(evidence, index, graph, lines);
  }
  return lines;
}

std::optional<std::string> qualify_pass(const Evidence& evidence, const WaitGraph& graph) {
  if (evidence.run || !is_first_hand(evidence) || graph.waits().empty()) return std::nullopt;
  const Wait& wait = graph.waits().front();
  return fmt::format(
      "The traces end as an idle job's do, with rank {} waiting for its next step. If requests "
      "hang all the same, run {}.",
      wait.rank, snapshot_command(evidence, wait));
}

}  // namespace llmbench::reports
