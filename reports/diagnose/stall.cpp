#include "reports/diagnose/stall.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "reports/diagnose/activity.h"
#include "reports/diagnose/bypass.h"
#include "reports/diagnose/exceptions.h"
#include "reports/diagnose/habits.h"
#include "reports/diagnose/host_stall.h"
#include "reports/diagnose/idleness.h"
#include "reports/diagnose/kernels.h"
#include "reports/diagnose/short_silence.h"
#include "reports/diagnose/stragglers.h"
#include "reports/model/snapshot_ranks.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

// If so, its own ranks are the global ones, and a member that left no evidence can be named.
bool spans_the_job(const Evidence& evidence, const Communicator& communicator) {
  const auto is_larger = [&](const Communicator& other) { return other.size > communicator.size; };
  return evidence.ranks.rbegin()->first < communicator.size &&
         std::ranges::none_of(evidence.communicators, is_larger) &&
         std::ranges::all_of(
             communicator.members,
             [](const auto& entry) { return entry.first == entry.second.rank; });
}

// The name of the work that a stuck stream runs. On a GPU, CUPTI gives it. On the host it is the
// open range or the function of a thread that spins, and is not one that makes the calls.
std::pair<std::string, const ThreadSnapshot*> find_kernel(const Evidence& evidence,
                                                          const Rank& rank, const Call& call) {
  if (const PendingKernel* kernel = stuck_kernel_of(evidence, rank)) return {kernel->name, nullptr};
  if (uses_a_gpu(evidence, rank)) return {"", nullptr};
  std::vector<OpenRange> ranges = rank.open_ranges;
  std::erase_if(ranges, [&](const OpenRange& range) { return range.thread == call.thread; });
  const ProcessSnapshot* process = process_of(evidence, rank);
  if (process == nullptr) return {ranges.size() == 1 ? ranges[0].name : "", nullptr};
  for (const ThreadSnapshot& thread : process->threads) {
    if (!is_spinning(thread) || std::cmp_equal(thread.tid, call.thread)) continue;
    const auto range =
        std::ranges::find(ranges, static_cast<uint32_t>(thread.tid), &OpenRange::thread);
    if (range != ranges.end()) return {range->name, &thread};
    if (const Frame* frame = own_frame(thread.native)) return {frame->function, &thread};
  }
  return {"", nullptr};
}

// With nothing between them on the stream that is known to have finished.
bool follows_wait_for_signal(const Rank& rank, const Call& stuck) {
  bool may_wait = false;
  for (const Call& call : rank.calls) {
    if (&call == &stuck) break;
    if (call.stream != stuck.stream) continue;
    if (call.progress == Progress::finished) may_wait = false;
    may_wait |= call.signature.op == trace::Op::wait_signal;
  }
  return may_wait;
}

class StallExplainer {
 public:
  StallExplainer(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph)
      : evidence_(evidence), index_(index), graph_(graph) {}

  Finding explain() const {
    const std::vector<int> ends = most_suspect(ranks_holding_up(evidence_, index_, graph_));
    const bool is_decided = !ends.empty() && suspicion_of(ends[0]) > Suspicion::waits_itself;
    if (const auto cycle = is_decided ? std::vector<int>() : graph_.cycle(); !cycle.empty())
      return blame_cycle(cycle);
    const auto lacks_evidence = [](const Wait& wait) { return !wait.unseen.empty(); };
    const auto blind = std::ranges::find_if(graph_.waits(), lacks_evidence);
    if (!is_decided && blind != graph_.waits().end()) {
      // Only a supervisor can tell an idle rank from a stuck one, and either explains a wait.
      const std::vector<int> seen = most_suspect(graph_.ends());
      const bool explains =
          !evidence_.run && !seen.empty() && suspicion_of(seen[0]) == Suspicion::is_outside;
      return explains ? blame_ends(seen) : blame_unseen(*blind);
    }
    if (!ends.empty()) return blame_ends(ends);
    const auto stuck =
        std::ranges::find_if(graph_.waits(), [](const Wait& wait) { return wait.on.empty(); });
    const Wait& wait = stuck != graph_.waits().end() ? *stuck : graph_.waits().front();
    return wait.call->progress == Progress::enqueued ? blame_kernel(wait, {wait.rank}, false)
                                                     : blame_nobody(wait);
  }

 private:
  // Of a rank that waits for no rank that was seen.
  enum class Suspicion { waits_itself, has_not_started, is_outside };

  Suspicion suspicion_of(int rank) const {
    if (const Wait* own = graph_.wait_of(rank)) {
      const Progress progress = own->call->progress;
      return progress == Progress::enqueued || progress == Progress::in_call
                 ? Suspicion::has_not_started
                 : Suspicion::waits_itself;
    }
    return evidence_.ranks.at(rank).timeout_origin ? Suspicion::waits_itself
                                                   : Suspicion::is_outside;
  }

  std::vector<int> most_suspect(std::vector<int> ends) const {
    Suspicion most = Suspicion::waits_itself;
    for (const int rank : ends) most = std::max(most, suspicion_of(rank));
    std::erase_if(ends, [&](int rank) { return suspicion_of(rank) < most; });
    return ends;
  }

  Finding about(FindingKind kind, const Wait& wait) const {
    return finding_about(kind, evidence_, index_, graph_, wait);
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
    if (own != nullptr && own->call->progress == Progress::in_call && own->call->seq > 0 &&
        wait.call->progress == Progress::started)
      return blame_missing(wait, ends, "never launched");
    if (own != nullptr && own->call->progress != Progress::enqueued) return blame_nobody(*own);
    if (own != nullptr) return blame_kernel(*own, ends, true);
    const bool came = trace::is_collective(wait.call->signature.op) &&
                      index_.find(wait.call->communicator, ends[0], wait.call->seq) != nullptr;
    return blame_missing(wait, ends, came ? "came too late to" : "never made");
  }

  // With `others_started` false, every rank's stream is stuck alike.
  Finding blame_kernel(const Wait& wait, const std::vector<int>& ranks, bool others_started) const {
    Finding finding = about(FindingKind::kernel_stall, wait);
    const Rank& rank = evidence_.ranks.at(wait.rank);
    const auto [kernel, thread] = find_kernel(evidence_, rank, *wait.call);
    const bool singled_out = others_started || evidence_.ranks.size() == 1;
    const std::string names = singled_out ? name_ranks(ranks) : "every rank";
    finding.kernel = kernel;
    finding.summary = fmt::format(
        "{} called {}, but {} on its stream never ended.", capitalized(names), describe(wait),
        kernel.empty() ? "earlier work" : "the kernel " + kernel + " ahead of it");
    if (const PendingKernel* pending = stuck_kernel_of(evidence_, rank)) {
      finding.evidence.push_back(describe_kernel(evidence_, rank, *pending));
    } else if (kernel.empty() && !uses_a_gpu(evidence_, rank)) {
      finding.evidence.emplace_back(
          "To name a kernel on a GPU, trace with --kernel-names on, or kernel_names in a scenario, "
          "and leave CUDA_INJECTION64_PATH unset.");
    }
    if (is_custom_collective(kernel)) {
      finding.evidence.emplace_back(
          "That kernel is itself a collective, so it waits for a peer, and which one cannot be "
          "seen.");
      finding.advice =
          "turn the engine's own all-reduce off, so that those calls are recorded too.";
      return finding;
    }
    if (kernel.empty() && follows_wait_for_signal(rank, *wait.call)) {
      finding.evidence.emplace_back("That work includes a WaitSignal, which waits for a peer.");
      finding.advice = "check that each signal that it waits for is sent.";
      return finding;
    }
    if (singled_out) finding.culprits = ranks;
    finding.advice =
        kernel.empty()
            ? fmt::format("look at the kernels that {} launches just before that call.", names)
            : fmt::format("look for a loop in {} that cannot end on this batch.", kernel);
    if (thread == nullptr) return finding;
    const auto activity = activity_of(*evidence_.snapshot, *process_of(evidence_, rank), *thread);
    finding.cause = activity->cause;
    finding.evidence.push_back(
        fmt::format("Its thread {} {}.", thread->tid, activity->description));
    return finding;
  }

  Finding blame_missing(const Wait& wait, const std::vector<int>& ranks,
                        const char* omission) const {
    const std::string names = name_ranks(ranks);
    const Rank& waiter = evidence_.ranks.at(wait.rank);
    const bool forming = trace::creates_communicator(wait.call->signature.op);
    Finding finding = about(forming ? FindingKind::init_failure : FindingKind::missing_rank, wait);
    finding.culprits = ranks;
    finding.summary = fmt::format(
        "{} {} the call that rank {} {} in: {}.", capitalized(names), omission, wait.rank,
        waiter.exit || waiter.timeout_origin || wait.call->failed() ? "gave up" : "waits",
        describe(wait));
    finding.advice = fmt::format(
        "see what rank {} does after its last call: it is stuck outside any collective.", ranks[0]);
    const Rank& rank = evidence_.ranks.at(ranks[0]);
    if (const Call* last = last_call_of(rank, wait.call->communicator)) {
      finding.evidence.push_back(fmt::format("The last call of rank {} was {}.", rank.number,
                                             describe_placed_call(evidence_, *last)));
    }
    add_cause(finding, rank, wait.call->communicator);
    return finding;
  }

  // An error explains a rank that has gone back to waiting for work. Otherwise what it does now
  // does.
  void add_cause(Finding& finding, const Rank& rank, int communicator) const {
    const std::string subject = fmt::format("Rank {}", rank.number);
    // A rank that came too late failed only because its peers had gone.
    const Call* failed = failed_last_call(rank);
    if (failed != nullptr && failed->result == trace::result_raised && rank.exit) return;
    std::optional<Activity> error = fatal_error_of(evidence_, rank);
    const bool fatal = error.has_value();
    if (const Call* last = last_call_of(rank, communicator); !fatal && last != nullptr) {
      if (const auto* swallowed = swallowed_between(evidence_, rank, *last, nullptr))
        error = raising(rank, *swallowed);
    }
    const std::optional<Activity> activity = activity_of(evidence_, rank, communicator);
    const bool error_leads = error && (fatal || !activity || activity->awaits_work);
    if (const auto& first = error_leads ? error : activity) attach(finding, subject, *first);
    if (const auto& second = error_leads ? activity : error)
      finding.evidence.push_back(fmt::format("{} {}.", subject, second->description));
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
      const std::string& name = evidence_.communicators[wait.call->communicator].name;
      finding.evidence.push_back(
          fmt::format("Rank {} waits for {} on {}, in {}.", wait.rank,
                      name_ranks(std::vector(wait.on.begin(), wait.on.end())),
                      name.empty() ? fmt::format("communicator {}", wait.call->communicator) : name,
                      describe(wait)));
    }
    add_detour(finding);
    return finding;
  }

  // If just one rank of a cycle left its habits, the cycle began there.
  void add_detour(Finding& finding) const {
    std::map<int, Detour> detours;
    for (const auto& [rank, communicator] : graph_.awaited_by(finding.culprits)) {
      if (!std::ranges::binary_search(finding.culprits, rank)) continue;
      if (const auto detour = find_detour(evidence_.ranks.at(rank), communicator))
        detours.emplace(rank, *detour);
    }
    if (detours.size() != 1) return;
    const auto& [rank, detour] = *detours.begin();
    finding.evidence.push_back(fmt::format(
        "Rank {} left its pattern: it called {} where {} before it had called {}.", rank,
        describe_placed_call(evidence_, *detour.made), counted(detour.precedents, "time"),
        describe_placed_call(evidence_, *detour.due)));
    finding.advice = fmt::format(
        "look for a branch, an early return or an exception that took only rank {} past that call.",
        rank);
  }

  // Any rank that is waited for and not seen may be holding up the others, so all are named or
  // none.
  Finding blame_unseen(const Wait& first) const {
    std::map<int, std::set<int>> awaited;  // by communicator
    std::set<int> ranks;
    for (const Wait& wait : graph_.waits()) {
      if (wait.unseen.empty()) continue;
      const auto [peers, is_new] = awaited.try_emplace(wait.call->communicator);
      if (is_new && !spans_the_job(evidence_, evidence_.communicators[peers->first]))
        return blame_unseen(wait, {wait.unseen.begin(), wait.unseen.end()}, false);
      const Signature& call = wait.call->signature;
      if (peers->second.insert(trace::is_p2p(call.op) ? call.peer : -1).second)
        ranks.insert(wait.unseen.begin(), wait.unseen.end());
    }
    return blame_unseen(first, {ranks.begin(), ranks.end()}, true);
  }

  Finding blame_unseen(const Wait& wait, const std::vector<int>& unseen, bool named) const {
    const bool forming = trace::creates_communicator(wait.call->signature.op);
    Finding finding = about(forming ? FindingKind::init_failure : FindingKind::dead_rank, wait);
    if (named) finding.culprits = unseen;
    finding.summary =
        fmt::format("{}{} {}, and rank {} waits in {}.", capitalized(name_ranks(unseen)),
                    named ? "" : " of the communicator", forming ? "never joined" : "left no trace",
                    wait.rank, describe(wait));
    finding.evidence.emplace_back(
        "This is inferred: nothing else that was seen explains the wait.");
    finding.advice = "check that it was started, with the same unique id, and under the tracer.";
    if (named && evidence_.snapshot) explain_unseen(finding, forming);
    return finding;
  }

  // A process may be alive under that rank's number, and have made no call yet.
  void explain_unseen(Finding& finding, bool forming) const {
    const ProcessSnapshot* process = processes_by_rank(*evidence_.snapshot)[finding.culprits[0]];
    if (process == nullptr || process->threads.empty()) return;
    if (!forming) finding.kind = FindingKind::missing_rank;
    finding.evidence.clear();
    if (const auto activity = activity_of(*evidence_.snapshot, *process, process->threads[0]))
      attach(finding, fmt::format("Rank {}", finding.culprits[0]), *activity);
  }

  Finding blame_nobody(const Wait& wait) const {
    if (trace::creates_communicator(wait.call->signature.op)) {
      Finding finding = about(FindingKind::init_failure, wait);
      finding.summary = fmt::format("Every rank called {}, and it never returned.", describe(wait));
      finding.advice = "run with NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME and the firewall.";
      return finding;
    }
    Finding finding = about(FindingKind::collective_stall, wait);
    if (trace::is_p2p(wait.call->signature.op)) {
      finding.summary =
          fmt::format("Rank {} and its peer both made their calls, and {} never finished.",
                      wait.rank, describe(wait));
      finding.advice = "check that their tags agree, and then the link between them.";
      return finding;
    }
    finding.summary =
        fmt::format("Every rank made the same call, and it never finished: {}.", describe(wait));
    finding.advice =
        "check the links between the ranks: run `llmbench doctor`, and try NCCL_P2P_DISABLE=1.";
    return finding;
  }

  const Evidence& evidence_;
  const CallIndex& index_;
  const WaitGraph& graph_;
};

}  // namespace

Finding explain_waits(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph) {
  return StallExplainer(evidence, index, graph).explain();
}

std::optional<std::string> excuse_stall(const Evidence& evidence, const CallIndex& index,
                                        const WaitGraph& graph) {
  if (!evidence.ended_by(Ending::stalled)) return std::nullopt;
  const auto advances = [](const auto& entry) { return entry.second.advancing; };
  if (evidence.run->under_load() && std::ranges::all_of(evidence.ranks, advances)) {
    const auto window_ns =
        static_cast<int64_t>(std::min(2e9 * evidence.run->manifest.stall_s, 1e18));
    if (const auto straggler = find_straggler(evidence, index, window_ns)) {
      return fmt::format("No token came within the stall limit, because rank {} is slow.",
                         straggler->rank);
    }
  }
  const std::vector<int> ends = ranks_holding_up(evidence, index, graph);
  if (auto excuse = excuse_short_silence(evidence, index, graph, ends)) return excuse;
  const auto computes = [&](int rank) {
    return runs_long_kernels(evidence, evidence.ranks.at(rank));
  };
  if (!ends.empty() && std::ranges::all_of(ends, computes) && !is_idle(evidence, index, graph)) {
    return fmt::format("The job waits for {}, whose kernels are long, but have been ending.",
                       name_ranks(ends));
  }
  const auto works = [&](int rank) {
    const ProcessSnapshot* process = process_of(evidence, evidence.ranks.at(rank));
    return process != nullptr && is_working(evidence, *process) && graph.wait_of(rank) == nullptr;
  };
  if (is_idle(evidence, index, graph) || ends.empty() || !std::ranges::all_of(ends, works))
    return std::nullopt;
  return fmt::format(
      "The job waits for {}, where memory grows or files are read and written, as "
      "in loading or compiling. That is slow, and not known to be stuck.",
      name_ranks(ends));
}

std::optional<Finding> explain_stall(const Evidence& evidence, const CallIndex& index,
                                     const WaitGraph& graph) {
  if (auto stopped = find_stopped_rank(evidence, index, graph)) return stopped;
  if (excuse_stall(evidence, index, graph)) return std::nullopt;
  const auto is_under_way = [&](const Wait& wait) { return was_under_way(evidence, wait); };
  if (!graph.waits().empty() && std::ranges::all_of(graph.waits(), is_under_way))
    return std::nullopt;
  std::optional<Finding> by_calls = is_idle(evidence, index, graph)
                                        ? explain_host_stall(evidence, graph)
                                        : explain_waits(evidence, index, graph);
  std::optional<Finding> by_kernels = explain_by_kernels(evidence, graph, by_calls);
  // Where both say the same, the calls say it with a line of source.
  const auto gist = [](const Finding& one) { return std::tie(one.kind, one.culprits, one.kernel); };
  return !by_kernels || (by_calls && gist(*by_calls) == gist(*by_kernels)) ? by_calls : by_kernels;
}

}  // namespace llmbench::reports
