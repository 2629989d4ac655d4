#include "reports/diagnose/deaths.h"

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "reports/diagnose/exceptions.h"
#include "reports/diagnose/idleness.h"
#include "reports/diagnose/stall.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

// A large process takes longer to die, so exits this close together are in no known order.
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
  const RaisedException* exception = fatal_exception(rank);
  if (exception != nullptr && exception->type != "KeyboardInterrupt" && rank.exit->code != 0)
    return std::max(by_status, Suspicion::error_status);
  const bool tidy =
      !rank.calls.empty() && rank.calls.back().signature.op == trace::Op::comm_destroy;
  return by_status == Suspicion::unknown && tidy ? Suspicion::asked_to_stop : by_status;
}

// Nothing that befell another rank can have brought it about.
bool failed_by_itself(const Rank& rank) {
  if (rank.exit->out_of_memory) return true;
  if (suspicion_of(rank) == Suspicion::crash) return rank.exit->signal != SIGKILL;
  return suspicion_of(rank) == Suspicion::error_status && fatal_exception(rank) != nullptr &&
         failed_last_call(rank) == nullptr;
}

// The job may have been ended from another machine, and then ranks here fail or are ended in turn.
bool may_be_ended_from_afar(const Evidence& evidence, const Rank& rank) {
  if (evidence.is_partial) return true;
  // Launchers kill only ranks that ignore a request, but ask all to stop when one is killed.
  if (rank.exit->signal == SIGKILL) return false;
  for (int part = 0; part < evidence.part_count(); ++part) {
    if (part != rank.part && evidence.run_of(part).asked_to_stop) return true;
  }
  return false;
}

// Under load any end is a fault. A traced program may end as it likes, unless it crashed or left
// its peers waiting.
bool is_fault(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph,
              const Rank& rank) {
  if (evidence.run->under_load()) return evidence.ended_by(Ending::exited);
  const Wait* wait = graph.wait_for(rank.number);
  if (may_be_ended_from_afar(evidence, rank)) {
    return failed_by_itself(rank) ||
           (evidence.ended_by(Ending::stalled) && wait != nullptr &&
            failed_last_call(rank) == nullptr && !awaits_orders(evidence, index, *wait));
  }
  const Suspicion suspicion = suspicion_of(rank);
  if (suspicion == Suspicion::crash) return true;
  if (suspicion == Suspicion::error_status && fatal_exception(rank) != nullptr) return true;
  if (wait == nullptr) return false;
  if (evidence.ended_by(Ending::stalled)) return true;
  const ProcessExit* command = evidence.run_of(rank.part).root_exit();
  return command != nullptr && suspicion_of(*command) != Suspicion::asked_to_stop &&
         suspicion != Suspicion::asked_to_stop;
}

// A rank that raised was finished from then on, however long it took to exit.
int64_t time_of(const Rank* rank) {
  const RaisedException* exception = fatal_exception(*rank);
  return exception != nullptr ? std::min(exception->time_ns, rank->exit->time_ns)
                              : rank->exit->time_ns;
}

// It lost a peer or timed out in a call, or its watchdog aborted it there.
bool gave_up_waiting(const WaitGraph& graph, const Rank& rank) {
  constexpr uint8_t result_remote_error = 6;
  const Wait* wait = graph.wait_of(rank.number);
  if (wait == nullptr || (wait->on.empty() && wait->unseen.empty())) return false;
  const Call& call = *wait->call;
  return call.result == trace::result_raised || call.result == result_remote_error ||
         (rank.exit->signal == SIGABRT && time_of(&rank) - call.called_ns >= shortest_timeout_ns);
}

// Those that `victim` needed and that went of their own accord, and not because a launcher saw it
// go.
std::vector<const Rank*> deserters_of(const Evidence& evidence, const WaitGraph& graph,
                                      const Rank& victim) {
  std::vector<const Rank*> deserters;
  for (const int number : graph.ends()) {
    const Rank& rank = evidence.ranks.at(number);
    if (!rank.exit || failed_last_call(rank) != nullptr) continue;
    const bool went_first = rank.part == victim.part
                                ? rank.exit->time_ns < victim.exit->time_ns
                                : suspicion_of(rank) >= Suspicion::error_status;
    if (rank.exit->code == 0 || went_first) deserters.push_back(&rank);
  }
  return deserters;
}

// The server's own process, if it was asked to stop and all other ranks left in good order. It
// waits for them, so it is the last to go.
const Rank* dismisser_of(const Evidence& evidence, const std::vector<const Rank*>& ended) {
  if (!evidence.run->under_load() || ended.size() < evidence.ranks.size()) return nullptr;
  const Rank* server = nullptr;
  for (const Rank* rank : ended) {
    if (rank->pid == evidence.run->root_pid) {
      server = rank;
    } else if (rank->exit->code != 0) {
      return nullptr;
    }
  }
  return server != nullptr && suspicion_of(*server) == Suspicion::asked_to_stop ? server : nullptr;
}

std::vector<const Rank*> first_to_end(const Evidence& evidence, const CallIndex& index,
                                      const WaitGraph& graph) {
  std::vector<const Rank*> ended;
  for (const auto& [number, rank] : evidence.ranks) {
    if (rank.exit && is_fault(evidence, index, graph, rank)) ended.push_back(&rank);
  }
  if (ended.empty()) return {};
  if (const Rank* server = dismisser_of(evidence, ended)) return {server};
  const auto keep_best = [&](auto merit) {
    const auto best = merit(*std::ranges::max_element(ended, {}, merit));
    std::erase_if(ended, [&](const Rank* rank) { return merit(rank) < best; });
  };

  // The first on each machine, whose clocks cannot be compared.
  std::map<int, int64_t> first_ns;  // by part
  for (const Rank* rank : ended) {
    int64_t& first = first_ns.try_emplace(rank->part, INT64_MAX).first->second;
    first = std::min(first, time_of(rank));
  }
  keep_best(
      [&](const Rank* rank) { return time_of(rank) <= first_ns[rank->part] + same_moment_ns; });
  // One whose call failed had lost a peer, and one that was asked to stop was tidied away.
  keep_best([](const Rank* rank) {
    return failed_last_call(*rank) == nullptr && suspicion_of(*rank) != Suspicion::asked_to_stop;
  });
  // A child is killed along with its parent, and a launcher kills for a failure on any machine.
  std::set<int> failed_parts;
  std::set<std::pair<int, int>> signalled;  // by part and pid
  for (const Rank* rank : ended) {
    if (failed_by_itself(*rank)) failed_parts.insert(rank->part);
    if (rank->exit->signal) signalled.emplace(rank->part, rank->pid);
  }
  keep_best([&](const Rank* rank) {
    const bool failed_elsewhere = failed_parts.size() > failed_parts.count(rank->part);
    return rank->exit->signal != SIGKILL || ((!failed_elsewhere || rank->exit->out_of_memory) &&
                                             !signalled.contains({rank->part, rank->parent_pid}));
  });
  keep_best([](const Rank* rank) { return suspicion_of(*rank); });
  // If all were asked to stop, it was the server's own process that passed the word on.
  keep_best([&](const Rank* rank) {
    return suspicion_of(*rank) == Suspicion::asked_to_stop &&
           rank->pid == evidence.run_of(rank->part).root_pid;
  });
  keep_best([ends = graph.ends()](const Rank* rank) {
    return std::ranges::binary_search(ends, rank->number);
  });
  return ended;
}

void add_cause(Finding& finding, const ProcessExit& exit) {
  if (exit.signal)
    finding.cause = {exit.out_of_memory ? CauseKind::oom_kill : CauseKind::signal, exit.pid,
                     exit.signal};
  if (exit.out_of_memory) {
    finding.summary += " The kernel killed it for lack of memory.";
    finding.advice = "raise the container's memory limit, or lower the batch or the cache size.";
  } else if (exit.signal == SIGKILL) {
    finding.advice = "find what killed it: see `dmesg`, and the platform's events and probes.";
  } else if (exit.signal == SIGBUS) {
    finding.advice =
        "/dev/shm was not seen to be full, but check its size with `llmbench doctor`; otherwise a "
        "mapped file was cut short.";
  }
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
  finding.advice = "read the end of its output, in server.log if llmbench ran the server.";
  add_cause(finding, *first.exit);
  if (const auto error = fatal_error_of(evidence, first); error && !first.exit->out_of_memory)
    attach(finding, dead.size() == 1 ? "It" : fmt::format("Rank {}", first.number), *error);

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
  return finding;
}

}  // namespace

std::optional<Finding> find_death(const Evidence& evidence, const CallIndex& index,
                                  const WaitGraph& graph) {
  if (!evidence.run || evidence.ended_by(Ending::interrupted) ||
      evidence.ended_by(Ending::never_ready))
    return std::nullopt;
  const std::vector<const Rank*> dead = first_to_end(evidence, index, graph);
  if (!dead.empty()) {
    const auto gave_up = [&](const Rank* rank) { return gave_up_waiting(graph, *rank); };
    if (!std::ranges::all_of(dead, gave_up)) return explain(evidence, graph, dead);
    const std::vector<const Rank*> deserters = deserters_of(evidence, graph, *dead[0]);
    return deserters.empty() ? explain_waits(evidence, index, graph)
                             : explain(evidence, graph, deserters);
  }

  const ProcessExit* server = evidence.run->root_exit();
  if (!evidence.run->under_load() || server == nullptr) return std::nullopt;
  Finding finding{.kind = FindingKind::dead_rank,
                  .summary = fmt::format("The server {} under load.", describe_exit(*server)),
                  .advice = "read the end of server.log."};
  add_cause(finding, *server);
  return finding;
}

}  // namespace llmbench::reports
