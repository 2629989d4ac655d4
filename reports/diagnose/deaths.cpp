#include "reports/diagnose/deaths.h"

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

// Exits are seen by polling, so those this close together are in no known order.
constexpr int64_t same_moment_ns = 150'000'000;

// How likely an exit is to be a cause rather than a consequence. Launchers end the survivors with
// SIGTERM, and a rank that notices the loss of a peer exits with an error.
enum class Suspicion { asked_to_stop, unknown, error_status, crash };

Suspicion suspicion_of(const ProcessExit& exit) {
  if (exit.signal) {
    const bool asked = exit.signal == SIGTERM || exit.signal == SIGINT || exit.signal == SIGHUP;
    return asked ? Suspicion::asked_to_stop : Suspicion::crash;
  }
  if (!exit.code) return Suspicion::unknown;
  return *exit.code == 0 ? Suspicion::asked_to_stop : Suspicion::error_status;
}

// With no status to go by, a rank that took its communicator down in good order was not cut off.
Suspicion suspicion_of(const Rank& rank) {
  const Suspicion by_status = suspicion_of(*rank.exit);
  const bool tidy =
      !rank.calls.empty() && rank.calls.back().signature.op == trace::Op::comm_destroy;
  return by_status == Suspicion::unknown && tidy ? Suspicion::asked_to_stop : by_status;
}

// Under load any end is a fault. A traced program may end as it likes, unless it crashed or left
// its peers waiting.
bool is_fault(const Evidence& evidence, const WaitGraph& graph, const Rank& rank) {
  if (evidence.run->under_load()) return evidence.ended_by(Ending::exited);
  const Suspicion suspicion = suspicion_of(rank);
  if (suspicion == Suspicion::crash) return true;
  const Wait* wait = graph.wait_for(rank.number);
  if (wait == nullptr) return false;
  if (evidence.ended_by(Ending::stalled)) return true;
  const ProcessExit* command = evidence.run->root_exit();
  return command != nullptr && suspicion_of(*command) != Suspicion::asked_to_stop &&
         suspicion != Suspicion::asked_to_stop;
}

std::vector<const Rank*> first_to_end(const Evidence& evidence, const WaitGraph& graph) {
  std::vector<const Rank*> ended;
  for (const auto& [number, rank] : evidence.ranks) {
    if (rank.exit && is_fault(evidence, graph, rank)) ended.push_back(&rank);
  }
  if (ended.empty()) return {};
  const auto keep_best = [&](auto merit) {
    const auto best = merit(*std::ranges::max_element(ended, {}, merit));
    std::erase_if(ended, [&](const Rank* rank) { return merit(rank) < best; });
  };
  const auto time_of = [](const Rank* rank) { return rank->exit->time_ns; };
  const int64_t first_ns = time_of(*std::ranges::min_element(ended, {}, time_of));
  keep_best([&](const Rank* rank) { return time_of(rank) <= first_ns + same_moment_ns; });
  // A child is killed along with its parent.
  keep_best([candidates = ended](const Rank* rank) {
    return rank->exit->signal != SIGKILL ||
           std::ranges::none_of(candidates, [&](const Rank* other) {
             return other->pid == rank->parent_pid && other->exit->signal.has_value();
           });
  });
  keep_best([](const Rank* rank) { return suspicion_of(*rank); });
  // If all were asked to stop, it was the server's own process that passed the word on.
  keep_best([&](const Rank* rank) {
    return suspicion_of(*rank) == Suspicion::asked_to_stop && rank->pid == evidence.run->root_pid;
  });
  keep_best(
      [ends = graph.ends()](const Rank* rank) { return std::ranges::count(ends, rank->number); });
  return ended;
}

Finding explain(const Evidence& evidence, const WaitGraph& graph,
                const std::vector<const Rank*>& dead) {
  const Rank& first = *dead[0];
  Finding finding{.kind = FindingKind::dead_rank};
  for (const auto& [number, rank] : evidence.ranks) finding.involved.push_back(number);
  std::vector<int> numbers;
  numbers.reserve(dead.size());
  for (const Rank* rank : dead) numbers.push_back(rank->number);
  finding.summary =
      fmt::format("{} {}.", capitalized(name_ranks(numbers)), describe_exit(*first.exit));
  if (first.exit->signal) finding.cause = {CauseKind::signal, first.pid, first.exit->signal};

  if (dead.size() == 1 || dead.size() < evidence.ranks.size()) {
    finding.culprits = numbers;
  } else {
    finding.evidence.emplace_back(
        "All ended at the same moment, so it is not known which was first.");
  }
  if (dead.size() == 1 && !first.calls.empty()) {
    finding.evidence.push_back(
        fmt::format("Its last call was {}.", describe_placed_call(evidence, first.calls.back())));
  }
  if (const Wait* wait = graph.wait_for(first.number)) {
    finding.evidence.push_back(fmt::format("Rank {} was left waiting for it in {}.", wait->rank,
                                           describe_placed_call(evidence, *wait->call)));
  }
  finding.advice = first.exit->signal == SIGKILL
                       ? "check `dmesg` and the container's memory limit for an out-of-memory kill."
                       : "read the end of its output, in server.log if llmbench ran the server.";
  return finding;
}

}  // namespace

std::optional<Finding> find_death(const Evidence& evidence, const WaitGraph& graph) {
  if (!evidence.run || evidence.ended_by(Ending::interrupted)) return std::nullopt;
  const std::vector<const Rank*> dead = first_to_end(evidence, graph);
  if (!dead.empty()) return explain(evidence, graph, dead);

  const ProcessExit* server = evidence.run->root_exit();
  if (!evidence.run->under_load() || server == nullptr) return std::nullopt;
  Finding finding{.kind = FindingKind::dead_rank,
                  .summary = fmt::format("The server {} under load.", describe_exit(*server)),
                  .advice = "read the end of server.log."};
  if (server->signal) finding.cause = {CauseKind::signal, server->pid, server->signal};
  return finding;
}

}  // namespace llmbench::reports
