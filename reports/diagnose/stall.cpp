#include "reports/diagnose/stall.h"

#include <algorithm>

#include <fmt/core.h>

#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

using trace::Op;

// If so, its own ranks are the global ones, and a member that left no evidence can be named.
bool spans_the_job(const Evidence& evidence, const Communicator& communicator) {
  return evidence.ranks.rbegin()->first < communicator.size &&
         std::ranges::all_of(
             communicator.members,
             [](const auto& entry) { return entry.first == entry.second.rank; });
}

class StallExplainer {
 public:
  StallExplainer(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph)
      : evidence_(evidence), index_(index), graph_(graph) {}

  Finding explain() const {
    if (const std::vector<int> ends = graph_.ends(); !ends.empty()) return blame_ends(ends);
    if (const std::vector<int> cycle = graph_.cycle(); !cycle.empty()) return blame_cycle(cycle);
    const auto lacks_evidence = [](const Wait& wait) { return !wait.unseen.empty(); };
    const auto blind = std::ranges::find_if(graph_.waits(), lacks_evidence);
    return blind != graph_.waits().end() ? blame_unseen(*blind)
                                         : blame_nobody(graph_.waits().front());
  }

 private:
  Finding about(FindingKind kind, const Wait& wait) const {
    const Call& call = *wait.call;
    Finding finding{.kind = kind,
                    .communicator = call.communicator,
                    .communicator_size = evidence_.communicators[call.communicator].size};
    if (trace::is_collective(call.signature.op)) {
      finding = finding_at(kind, evidence_, index_, call.communicator, call.seq);
    }
    finding.involved = graph_.involved();
    return finding;
  }

  std::string describe(const Wait& wait) const {
    return describe_placed_call(evidence_, *wait.call);
  }

  // The ends wait for nobody, so it is their own host or stream that is stuck.
  Finding blame_ends(const std::vector<int>& ends) const {
    const Wait& wait = *graph_.wait_for(ends[0]);
    const Call* creation = last_creation(evidence_.ranks.at(ends[0]), wait.call->communicator);
    if (creation != nullptr && creation->failed())
      return blame_failed_creation(wait, ends, *creation);
    const Wait* own = graph_.wait_of(ends[0]);
    if (own != nullptr && !own->unseen.empty()) return blame_unseen(*own);
    if (own != nullptr && own->call->progress != Progress::enqueued) return blame_nobody(*own);

    const std::string names = name_ranks(ends);
    Finding finding =
        about(own != nullptr ? FindingKind::kernel_stall : FindingKind::missing_rank, wait);
    finding.culprits = ends;
    if (own != nullptr) {
      finding.summary = fmt::format("{} called {}, but earlier work on its stream never ended.",
                                    capitalized(names), describe(*own));
      finding.advice =
          fmt::format("look at the kernels that {} launches just before that call.", names);
      return finding;
    }
    finding.summary = fmt::format("{} never made the call that rank {} waits in: {}.",
                                  capitalized(names), wait.rank, describe(wait));
    if (const auto& calls = evidence_.ranks.at(ends[0]).calls; !calls.empty()) {
      finding.evidence.push_back(fmt::format("The last call of rank {} was {}.", ends[0],
                                             describe_placed_call(evidence_, calls.back())));
    }
    finding.advice =
        fmt::format("see what {} does after its last call: it is stuck outside NCCL.", names);
    return finding;
  }

  Finding blame_failed_creation(const Wait& wait, const std::vector<int>& ranks,
                                const Call& call) const {
    Finding finding = about(FindingKind::init_failure, wait);
    finding.culprits = ranks;
    finding.summary = fmt::format("On {}, {} returned {}, and rank {} still waits for it.",
                                  name_ranks(ranks), describe_placed_call(evidence_, call),
                                  trace::result_name(call.result), wait.rank);
    finding.advice = "run with NCCL_DEBUG=WARN to see why, and end the job when that call fails.";
    return finding;
  }

  Finding blame_cycle(const std::vector<int>& cycle) const {
    Finding finding{.kind = FindingKind::deadlock_cycle,
                    .summary = capitalized(name_ranks(cycle)) + " wait for each other.",
                    .culprits = cycle,
                    .involved = graph_.involved(),
                    .advice =
                        "make these calls in the same order on every rank, or put sends and "
                        "receives that belong together in one group."};
    constexpr size_t most_shown = 8;
    for (const Wait& wait : graph_.waits()) {
      if (wait.on.empty() || !std::ranges::binary_search(cycle, wait.rank)) continue;
      if (finding.evidence.size() == most_shown) break;
      finding.evidence.push_back(
          fmt::format("Rank {} waits for {} on communicator {}, in {}.", wait.rank,
                      name_ranks(std::vector(wait.on.begin(), wait.on.end())),
                      wait.call->communicator, describe(wait)));
    }
    return finding;
  }

  Finding blame_unseen(const Wait& wait) const {
    const bool forming = trace::creates_communicator(wait.call->signature.op);
    Finding finding = about(forming ? FindingKind::init_failure : FindingKind::dead_rank, wait);
    const std::vector<int> unseen(wait.unseen.begin(), wait.unseen.end());
    const bool named = spans_the_job(evidence_, evidence_.communicators[wait.call->communicator]);
    if (named) finding.culprits = unseen;
    finding.summary =
        fmt::format("{}{} {}, and rank {} waits in {}.", capitalized(name_ranks(unseen)),
                    named ? "" : " of the communicator", forming ? "never joined" : "left no trace",
                    wait.rank, describe(wait));
    finding.evidence.emplace_back(
        "This is inferred: nothing else that was seen explains the wait.");
    finding.advice = "check that it was started, with the same unique id, and under the tracer.";
    return finding;
  }

  Finding blame_nobody(const Wait& wait) const {
    if (trace::creates_communicator(wait.call->signature.op)) {
      Finding finding = about(FindingKind::init_failure, wait);
      finding.summary = fmt::format("Every rank called {}, and it never returned.", describe(wait));
      finding.advice = "run with NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME and the firewall.";
      return finding;
    }
    Finding finding = about(FindingKind::collective_stall, wait);
    finding.summary =
        fmt::format("Every rank made the same call, and it never finished: {}.", describe(wait));
    finding.advice =
        "check that no rank is stopped, then the links between them: try NCCL_P2P_DISABLE=1.";
    return finding;
  }

  const Evidence& evidence_;
  const CallIndex& index_;
  const WaitGraph& graph_;
};

// The rank that the call takes data from, if it is a receive or another rank's broadcast.
std::optional<int> giver_of(const Evidence& evidence, int rank, const Call& call) {
  if ((call.signature.op != Op::broadcast && call.signature.op != Op::recv) ||
      call.communicator < 0)
    return std::nullopt;
  const auto& members = evidence.communicators[call.communicator].members;
  const auto giver = members.find(call.signature.peer);
  return giver != members.end() && giver->second.rank != rank ? std::optional(giver->second.rank)
                                                              : std::nullopt;
}

// A stage in the middle of a pipeline takes before it first gives, and cannot be awaiting a
// request.
bool may_start_steps(const Evidence& evidence, const Rank& rank) {
  const auto first = std::ranges::find_if(rank.calls, [](const Call& call) {
    return call.seq > 0 && trace::is_p2p(call.signature.op);
  });
  return rank.has_lost_calls || first == rank.calls.end() || first->group != 0 ||
         !giver_of(evidence, rank.number, *first);
}

}  // namespace

bool is_idle(const Evidence& evidence, const WaitGraph& graph) {
  const auto awaits_orders = [&](const Wait& wait) {
    const std::optional<int> giver = giver_of(evidence, wait.rank, *wait.call);
    return giver && wait.on.contains(*giver);
  };
  const auto is_a_source = [&](int rank) {
    return may_start_steps(evidence, evidence.ranks.at(rank));
  };
  const std::vector<int> ends = graph.ends();
  return std::ranges::all_of(graph.waits(), awaits_orders) && graph.cycle().empty() &&
         (ends.empty() || std::ranges::any_of(ends, is_a_source));
}

std::optional<Finding> explain_stall(const Evidence& evidence, const CallIndex& index,
                                     const WaitGraph& graph) {
  if (!is_idle(evidence, graph)) return StallExplainer(evidence, index, graph).explain();
  if (!evidence.run->under_load()) return std::nullopt;

  Finding finding{
      .kind = FindingKind::host_stall,
      .summary = fmt::format("No token came for {:g} s, and no collective is to blame.",
                             evidence.run->manifest.stall_s),
      .involved = graph.involved(),
      .advice = "if the server is only slow, raise watchdog.stall; otherwise take its stacks."};
  if (evidence.ranks.empty()) {
    finding.summary = fmt::format("No token came for {:g} s.", evidence.run->manifest.stall_s);
  } else if (std::ranges::any_of(evidence.ranks,
                                 [](const auto& entry) { return entry.second.advancing; })) {
    finding.evidence.emplace_back(
        "Collectives were still advancing, so the ranks are busy, as in a long prefill, or loop "
        "without serving.");
  } else if (!graph.waits().empty()) {
    finding.evidence.push_back(
        fmt::format("The other ranks wait for the next step from {}.", name_ranks(graph.ends())));
  }
  return finding;
}

}  // namespace llmbench::reports
