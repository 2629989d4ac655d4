#include "reports/diagnose/postmortem/silence.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include "reports/diagnose/postmortem/citations.h"
#include "reports/diagnose/postmortem/incidents.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

Sight sight_of(const Evidence& evidence, int number) {
  const auto rank = evidence.ranks.find(number);
  return rank != evidence.ranks.end() ? rank->second.sight : Sight::none;
}

// A group's ranks are in the order of the job's, so a gap between two members that are equally far
// from their global numbers holds members too.
std::vector<int> members_in_gaps(const Communicator& communicator) {
  std::vector<int> ranks;
  int last_local = -1;
  int last_offset = 0;
  for (const auto& [local, member] : communicator.members) {
    const int offset = member.rank - local;
    for (int gap = last_local + 1; offset == last_offset && gap < local; ++gap)
      ranks.push_back(gap + offset);
    last_local = local;
    last_offset = offset;
  }
  return ranks;
}

int peer_of(const Wait& wait) {
  return trace::is_p2p(wait.call->signature.op) ? wait.call->signature.peer : -1;
}

class SilenceExplainer {
 public:
  SilenceExplainer(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph)
      : evidence_(evidence), index_(index), graph_(graph), job_(*evidence.postmortem) {
    std::set<std::pair<int, int>> known;  // communicators, and the peers of transfers
    for (const Wait& wait : graph.waits()) {
      waiting_.insert(wait.rank);
      if (wait.on.empty() && known.emplace(wait.call->communicator, peer_of(wait)).second)
        last_waits_.push_back(&wait);
    }
    for (const auto& [number, rank] : evidence.ranks) {
      if (rank.timeout_origin) waiting_.insert(number);
    }
    launchers_logs_ = find_launchers_logs();
  }

  Finding explain() const {
    const std::vector<int> suspects = list_suspects();
    if (suspects.empty()) return blame_nobody();
    if (auto finding = job_.has_dumps ? blame_absent_dumps(suspects) : blame_silent(suspects))
      return *finding;
    return withhold(suspects);
  }

 private:
  const Communicator& communicator_of(const Wait& wait) const {
    return evidence_.communicators[wait.call->communicator];
  }

  // Without calls to go by, a rank that did not give up may be what the others waited for.
  bool is_suspect(int rank) const {
    return !waiting_.contains(rank) && sight_of(evidence_, rank) != Sight::calls &&
           !may_have_timed_out(rank);
  }

  // Its watchdog aborted it, and the line that says so may be torn.
  bool may_have_timed_out(int number) const {
    const auto rank = evidence_.ranks.find(number);
    return rank != evidence_.ranks.end() && !job_.has_dumps && rank->second.exit &&
           rank->second.exit->signal == SIGABRT && !rank->second.outlived_a_timeout;
  }

  // An abort without its timeout shows that some ranks' lines are lost. To be named in a file that
  // has exits and no timeouts is then no sign that a rank's own lines are here.
  std::set<uint32_t> find_launchers_logs() const {
    std::set<uint32_t> files;
    bool has_lost_lines = false;
    for (const auto& [number, rank] : evidence_.ranks) {
      if (rank.exit_origin) files.insert(rank.exit_origin.file);
      has_lost_lines |= !rank.timeout_origin && may_have_timed_out(number);
    }
    for (const auto& [number, rank] : evidence_.ranks) files.erase(rank.timeout_origin.file);
    return has_lost_lines ? files : std::set<uint32_t>{};
  }

  bool is_whole(const Communicator& group) const {
    return !group.is_open && std::ssize(group.members) >= group.size;
  }

  std::vector<int> list_suspects() const {
    std::set<int> suspects;
    std::set<int> accounted_for;
    bool may_be_any = last_waits_.empty();
    for (const Wait* wait : last_waits_) {
      const Communicator& group = communicator_of(*wait);
      if (trace::is_p2p(wait->call->signature.op) && !group.roster.empty()) {
        const auto peer = static_cast<size_t>(wait->call->signature.peer);
        if (peer < group.roster.size()) suspects.insert(group.roster[peer]);
        continue;
      }
      suspects.insert(group.roster.begin(), group.roster.end());
      for (const auto& [local, member] : group.members) accounted_for.insert(member.rank);
      may_be_any |= group.roster.empty() && !is_whole(group);
    }
    // One line may claim a million ranks, which are too many for a set.
    std::vector<int> list(may_be_any ? job_.world_size : 0);
    std::iota(list.begin(), list.end(), 0);
    list.insert(list.end(), suspects.lower_bound(static_cast<int>(list.size())), suspects.end());
    std::erase_if(list,
                  [&](int rank) { return !is_suspect(rank) || accounted_for.contains(rank); });
    return list;
  }

  // The wait that `rank` is known to hold up, or else the first.
  const Wait* wait_on(int rank) const {
    for (const Wait* wait : last_waits_) {
      const std::vector<int>& roster = communicator_of(*wait).roster;
      const int peer = peer_of(*wait);
      if (peer >= 0 ? peer < std::ssize(roster) && roster[peer] == rank
                    : std::ranges::count(roster, rank) > 0)
        return wait;
    }
    if (!last_waits_.empty()) return last_waits_[0];
    return graph_.waits().empty() ? nullptr : graph_.waits().data();
  }

  // With a summary that says who waits, and in what.
  Finding about(FindingKind kind, const Wait* wait) const {
    Finding finding{.kind = kind};
    std::vector<int> ranks(waiting_.begin(), waiting_.end());
    if (wait != nullptr) {
      finding = finding_about(kind, evidence_, index_, graph_, *wait);
      const auto side = std::ranges::find(finding.sides, wait->call->signature, &Side::call);
      ranks = side != finding.sides.end() ? side->ranks : std::vector{wait->rank};
      cite(finding, evidence_, wait->call->origin);
    }
    finding.involved.assign(waiting_.begin(), waiting_.end());
    const Origin timeout = evidence_.ranks.at(ranks[0]).timeout_origin;
    cite(finding, evidence_, timeout);
    const char* verb = ranks.size() > 1 ? "wait" : "waits";
    finding.summary =
        fmt::format("{} {}{}.", capitalized(name_ranks(ranks)), timeout ? "gave up waiting" : verb,
                    wait != nullptr ? " in " + describe_placed_call(evidence_, *wait->call) : "");
    return finding;
  }

  Finding blame(FindingKind kind, const std::vector<int>& culprits, std::string_view how) const {
    const Wait* wait = wait_on(culprits[0]);
    const bool forming = wait != nullptr && trace::creates_communicator(wait->call->signature.op);
    Finding finding = about(forming ? FindingKind::init_failure : kind, wait);
    finding.culprits = culprits;
    std::set<int> involved = waiting_;
    involved.insert(culprits.begin(), culprits.end());
    finding.involved.assign(involved.begin(), involved.end());
    finding.summary += fmt::format(" {} {}.", capitalized(name_ranks(culprits)), how);
    return finding;
  }

  bool outlived_a_timeout(int number) const {
    const auto rank = evidence_.ranks.find(number);
    return rank != evidence_.ranks.end() && rank->second.outlived_a_timeout;
  }

  std::optional<Finding> blame_absent_dumps(const std::vector<int>& suspects) const {
    const auto is_damaged = [&](int rank) { return sight_of(evidence_, rank) == Sight::damaged; };
    // Any rank that waits elsewhere may be a member that has yet to come.
    const auto is_first_of_unknown_group = [&](const Wait* wait) {
      const Communicator& group = communicator_of(*wait);
      return group.roster.empty() && wait->call->seq == 1 && waiting_.size() > group.members.size();
    };
    if (std::ranges::any_of(suspects, is_damaged) || 2 * std::ssize(suspects) > job_.world_size ||
        std::ranges::any_of(last_waits_, is_first_of_unknown_group))
      return std::nullopt;
    const bool lived =
        std::ranges::all_of(suspects, [&](int rank) { return outlived_a_timeout(rank); });
    Finding finding = blame(lived ? FindingKind::missing_rank : FindingKind::dead_rank, suspects,
                            lived ? "lived on, and reported no wait" : "left no dump");
    finding.evidence.push_back(
        fmt::format("This is inferred: nothing else that was seen explains the wait.{}",
                    suspects.size() > 1 ? " Any one of those ranks would be enough." : ""));
    finding.advice = fmt::format(
        "check that no dump was left behind on the machine of {}, and analyze its log and `dmesg "
        "-T` too.",
        name_ranks(suspects));
    return finding;
  }

  // Whether their timeouts would be in these files: one of them has the timeouts of the ranks on
  // both sides, or of more ranks than are silent. Otherwise a machine's log may simply be absent.
  bool would_have_been_heard(const std::vector<int>& suspects) const {
    std::map<uint32_t, std::vector<int>> by_file;
    for (const auto& [number, rank] : evidence_.ranks) {
      if (rank.timeout_origin) by_file[rank.timeout_origin.file].push_back(number);
    }
    return std::ranges::any_of(by_file | std::views::values, [&](const std::vector<int>& ranks) {
      return suspects.size() < ranks.size() ||
             (ranks.front() < suspects.front() && suspects.back() < ranks.back());
    });
  }

  bool all_wait_in_the_world() const {
    return std::ranges::all_of(last_waits_, [&](const Wait* wait) {
      const Communicator& group = communicator_of(*wait);
      return group.name.empty() || !group.is_open;
    });
  }

  bool was_heard(int number) const {
    return sight_of(evidence_, number) == Sight::messages &&
           !launchers_logs_.contains(evidence_.ranks.at(number).last_heard.file);
  }

  std::optional<Finding> blame_silent(std::vector<int> suspects) const {
    const auto outlived = [&](int rank) { return outlived_a_timeout(rank); };
    const auto is_heard = [&](int rank) { return was_heard(rank); };
    const auto convicts = [&] {
      if (std::ranges::all_of(suspects, outlived) &&
          (suspects.size() <= waiting_.size() || all_wait_in_the_world()))
        return true;
      const bool is_a_pair = job_.knows_world_size && job_.world_size == 2;
      const bool are_few = 2 * suspects.size() <= waiting_.size();
      return std::ranges::all_of(suspects, is_heard) ? are_few || is_a_pair
                                                     : are_few && would_have_been_heard(suspects);
    };
    const auto gave_up = [](const auto& entry) { return bool(entry.second.timeout_origin); };
    if (job_.hides_lines || std::ranges::none_of(evidence_.ranks, gave_up)) return std::nullopt;
    if (!convicts()) {
      if (last_waits_.size() != 1) return std::nullopt;
      suspects = members_in_gaps(communicator_of(*last_waits_[0]));
      std::erase_if(suspects, [&](int rank) { return !is_suspect(rank); });
      if (suspects.empty() || !convicts()) return std::nullopt;
      // Other ranks are silent too, so it is not enough that these once printed something.
      if (!std::ranges::all_of(suspects, outlived) && !would_have_been_heard(suspects))
        return std::nullopt;
    }
    const bool lived = std::ranges::all_of(suspects, outlived);
    if (!lived && graph_.waits().empty() &&
        first_incident(evidence_, Incident::Kind::lost_peer) != nullptr) {
      Finding finding = blame(FindingKind::dead_rank, suspects, "did not");
      finding.evidence.emplace_back("This is inferred: the others say that a peer had gone.");
      finding.advice =
          "see `dmesg -T` on its machine, and its launcher's output, for what ended it.";
      return finding;
    }
    Finding finding = blame(FindingKind::missing_rank, suspects,
                            lived ? "lived on, and reported no timeout" : "reported no timeout");
    finding.evidence.push_back(
        fmt::format("This is inferred: a rank that had made the call would have timed out too.{}",
                    lived ? "" : " One that died without a word looks the same."));
    finding.advice = fmt::format("read the last that {} printed. To see where it stands, {}",
                                 name_ranks(suspects), capture_advice);
    return finding;
  }

  Finding withhold(const std::vector<int>& suspects) const {
    Finding finding = about(FindingKind::collective_stall, wait_on(suspects[0]));
    finding.summary += fmt::format(" The files do not show what {} did, so no rank is blamed.",
                                   name_ranks(suspects));
    if (job_.hides_lines)
      finding.evidence.emplace_back(
          "Silence proves nothing here: ranks' lines are hidden or look alike, or the launcher "
          "ended ranks before they could speak.");
    add_other_waits(finding);
    finding.advice = fmt::format("analyze the {} of {} too. Failing that, {}",
                                 job_.has_dumps ? "dumps and logs" : "logs", name_ranks(suspects),
                                 capture_advice);
    return finding;
  }

  Finding blame_nobody() const {
    const Wait* wait = wait_on(-1);
    if (wait != nullptr && trace::creates_communicator(wait->call->signature.op)) {
      Finding finding = about(FindingKind::init_failure, wait);
      finding.advice = "check NCCL_SOCKET_IFNAME, and the firewall between the machines.";
      return finding;
    }
    Finding finding = about(FindingKind::collective_stall, wait);
    const bool is_one_call = last_waits_.size() == 1 && finding.sides.size() == 1 &&
                             finding.sides[0].ranks.size() == waiting_.size();
    const bool all_made_it =
        is_one_call && (is_whole(communicator_of(*wait)) ||
                        (job_.knows_world_size && std::ssize(waiting_) == job_.world_size));
    if (all_made_it) {
      finding.summary += " Every rank made the call, and it never finished.";
      finding.evidence.emplace_back(
          "Not all of its arguments are recorded, so the ranks may still differ in one.");
    } else if (!job_.knows_world_size) {
      finding.summary +=
          " The files do not say whether the job has other ranks. If so, suspect those.";
    } else {
      finding.summary += " The files do not show for whom.";
    }
    add_other_waits(finding);
    finding.advice = all_made_it ? "check the links between the ranks: run `llmbench doctor`, try "
                                   "NCCL_P2P_DISABLE=1, and analyze each machine's `dmesg -T` too."
                                 : fmt::format("to see each rank's calls, {}", capture_advice);
    return finding;
  }

  // Ranks that wait somewhere else than in the finding's call.
  void add_other_waits(Finding& finding) const {
    constexpr size_t most_shown = 3;
    std::set<int> shown;
    if (!finding.sides.empty())
      shown = {finding.sides[0].ranks.begin(), finding.sides[0].ranks.end()};
    std::map<std::pair<uint64_t, Signature>, std::pair<const Call*, std::vector<int>>> by_call;
    for (const Wait& wait : graph_.waits()) {
      if (!shown.insert(wait.rank).second) continue;
      auto& [call, ranks] = by_call[{wait.call->seq, wait.call->signature}];
      if (call == nullptr) call = wait.call;
      ranks.push_back(wait.rank);
    }
    for (const auto& [call, ranks] : by_call | std::views::values | std::views::take(most_shown)) {
      if (call->origin && !finding.sources.empty() &&
          job_.sources->look_up(call->origin) == finding.sources[0])
        continue;
      finding.evidence.push_back(fmt::format("{} waited in {}.", capitalized(name_ranks(ranks)),
                                             describe_placed_call(evidence_, *call)));
      cite(finding, evidence_, call->origin);
    }
  }

  const Evidence& evidence_;
  const CallIndex& index_;
  const WaitGraph& graph_;
  const Postmortem& job_;
  std::set<uint32_t> launchers_logs_;
  std::set<int> waiting_;
  std::vector<const Wait*>
      last_waits_;  // that need no rank that was seen; one per communicator or peer
};

}  // namespace

bool ends_in_sight(const Evidence& evidence, const WaitGraph& graph) {
  // Where lines are hidden, the timeout of a rank that seems to wait for nobody may be among them.
  const auto gave_up = [](const auto& entry) { return bool(entry.second.timeout_origin); };
  if (evidence.postmortem->hides_lines && !evidence.postmortem->has_dumps &&
      std::ranges::any_of(evidence.ranks, gave_up))
    return false;
  return std::ranges::any_of(graph.ends(), [&](int rank) {
    const Wait* own = graph.wait_of(rank);
    const Rank& end = evidence.ranks.at(rank);
    return own != nullptr ? own->call->progress == Progress::enqueued
                          : !end.timeout_origin || end.outlived_a_timeout;
  });
}

Finding explain_silence(const Evidence& evidence, const CallIndex& index, const WaitGraph& graph) {
  return SilenceExplainer(evidence, index, graph).explain();
}

std::vector<int> ranks_without_calls(const Evidence& evidence) {
  std::vector<int> ranks;
  for (int rank = 0; rank < evidence.postmortem->world_size; ++rank) {
    if (sight_of(evidence, rank) != Sight::calls) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace llmbench::reports
