// Which global rank each witness is. Lines name a process by pid, by local rank, by Slurm's task or
// by its rank in a group, and a few lines tie two such names together.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "reports/readers/join/testimony.h"

namespace llmbench::reports::join {
namespace {

using namespace logs;

constexpr int most_ranks_assumed_local = 8;

bool may_be_a_rank(const Witness& witness) {
  return !witness.rank && witness.identity.role.empty();
}

void set_rank(Witness& witness, int64_t rank) {
  if (rank >= 0 && rank < most_ranks) witness.rank = static_cast<int>(rank);
}

JobShape largest_shape(const Testimony& testimony) {
  JobShape largest;
  testimony.each<JobShape>([&](const Witness&, const Statement&, const JobShape& shape) {
    for (const auto size : {&JobShape::world_size, &JobShape::tp_size, &JobShape::pp_size,
                            &JobShape::dp_size, &JobShape::local_size})
      largest.*size = std::clamp(shape.*size, largest.*size, most_ranks);
  });
  testimony.each<RasCommunicator>(
      [&](const Witness&, const Statement&, const RasCommunicator& ras) {
        largest.world_size = std::clamp(ras.job_size, largest.world_size, most_ranks);
      });
  return largest;
}

// An engine's workers are numbered by data, pipeline and tensor parallelism, in that order.
void rank_by_layout(std::vector<Witness>& witnesses, const JobShape& stated) {
  using Place = std::array<int64_t, 3>;
  const auto place_of = [](const Identity& who) {
    return Place{who.dp_rank.value_or(0), who.pp_rank.value_or(0), who.tp_rank.value_or(0)};
  };
  const auto is_a_worker = [](const Witness& witness) {
    const Identity& who = witness.identity;
    return who.role.empty() && (who.tp_rank || who.pp_rank || who.dp_rank);
  };
  std::set<Place> places;
  std::set<int64_t> tp_ranks;
  Place sizes{1, 1, 1};
  for (const Witness& witness : witnesses) {
    if (!is_a_worker(witness)) continue;
    const Place place = *places.insert(place_of(witness.identity)).first;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      sizes[axis] = std::max(sizes[axis], place[axis] + 1);
    tp_ranks.insert(place[2]);
  }
  // SGLang's attention may be data-parallel within the tensor-parallel group.
  const bool ignores_dp = stated.dp_size == 1 || (stated.dp_size == 0 && places.size() > 1 &&
                                                  tp_ranks.size() == places.size());
  const bool has_sizes = stated.tp_size > 0 || sizes[0] * sizes[1] * sizes[2] == std::ssize(places);
  for (Witness& witness : witnesses) {
    if (witness.rank || !is_a_worker(witness)) continue;
    const auto [dp, pp, tp] = place_of(witness.identity);
    const int64_t group = (ignores_dp ? 0 : dp) * std::max<int64_t>(stated.pp_size, sizes[1]) + pp;
    if (group == 0 || (has_sizes && group < most_ranks))
      set_rank(witness, group * std::max<int64_t>(stated.tp_size, sizes[2]) + tp);
  }
}

bool has_ended(const Witness& witness) {
  return std::ranges::any_of(witness.statements, [](const Statement& statement) {
    return std::holds_alternative<Ended>(statement.content);
  });
}

// The logs in which a launcher tells of a worker's end. Each launcher reports on its own machine,
// and containers give out the same pids on all.
class Launchers {
 public:
  explicit Launchers(const std::vector<Witness>& witnesses) {
    for (const Witness& witness : witnesses) {
      if (witness.identity.local_rank && witness.identity.pid && has_ended(witness))
        logs_.insert(witness.episode);
    }
  }

  bool are_several() const { return logs_.size() > 1; }
  bool set_apart(const Witness& one, const Witness& other) const {
    return one.episode != other.episode && logs_.contains(one.episode) &&
           logs_.contains(other.episode);
  }

 private:
  std::set<const Episode*> logs_;
};

// A number that means something on one machine, such as a pid, and what ranked witnesses say of it.
class LocalNames {
 public:
  explicit LocalNames(const std::vector<Witness>& witnesses) : launchers_(witnesses) {}

  void add(const Witness& witness, int name, int value) {
    for (const Scope& scope : scopes_of(witness)) {
      Entry& entry = entries_.try_emplace({scope, name}, Entry{value, &witness}).first->second;
      if (entry.value != value) entry.value.reset();
    }
  }

  // By the narrowest scope that knows the name.
  std::optional<int> find(const Witness& witness, int name) const {
    for (const Scope& scope : scopes_of(witness)) {
      const auto entry = entries_.find({scope, name});
      if (entry == entries_.end()) continue;
      const Witness& other = *entry->second.witness;
      const bool is_elsewhere =
          are_apart(witness.identity, other.identity) || launchers_.set_apart(witness, other);
      if (!is_elsewhere && entry->second.value) return entry->second.value;
    }
    return std::nullopt;
  }

 private:
  using Scope = std::pair<char, std::string>;
  struct Entry {
    std::optional<int> value;  // empty if witnesses differ
    const Witness* witness;
  };

  static std::vector<Scope> scopes_of(const Witness& witness) {
    const Identity& who = witness.identity;
    std::vector<Scope> scopes;
    if (!who.host.empty()) scopes.emplace_back('h', short_host(who.host));
    if (!who.stream.empty()) scopes.emplace_back('s', who.stream);
    if (who.task) scopes.emplace_back('t', std::to_string(*who.task));
    scopes.emplace_back('f', std::to_string(witness.episode->file));
    scopes.emplace_back('*', "");
    return scopes;
  }

  static bool are_apart(const Identity& one, const Identity& other) {
    if (!one.host.empty() && !other.host.empty() && is_address(one.host) == is_address(other.host))
      return short_host(one.host) != short_host(other.host);
    return (!one.stream.empty() && !other.stream.empty() && one.stream != other.stream) ||
           (one.task && other.task && one.task != other.task);
  }

  Launchers launchers_;
  std::map<std::pair<Scope, int>, Entry> entries_;
};

// `known` are the ranks of llmbench's own traces.
void rank_by_pid(std::vector<Witness>& witnesses, const std::vector<Witness>& known) {
  LocalNames ranks(witnesses);
  for (const auto* list : {&std::as_const(witnesses), &known}) {
    for (const Witness& witness : *list) {
      if (witness.rank && witness.identity.pid)
        ranks.add(witness, *witness.identity.pid, *witness.rank);
    }
  }
  for (Witness& witness : witnesses) {
    if (may_be_a_rank(witness) && witness.identity.pid)
      witness.rank = ranks.find(witness, *witness.identity.pid);
  }
}

// torchrun names the workers that it stops only by pid. It starts them in order, so where their
// pids have no gap, the one that it names in full gives the local ranks of all.
void count_off_workers(std::vector<Witness>& witnesses) {
  std::map<const Episode*, std::multimap<int, Identity*>> ended;  // by pid
  for (Witness& witness : witnesses) {
    Identity& who = witness.identity;
    if (who.pid && who.role.empty() && has_ended(witness))
      ended[witness.episode].emplace(*who.pid, &who);
  }
  for (const auto& [episode, workers] : ended) {
    std::set<int64_t> first_pids;
    int64_t last = workers.begin()->first;
    bool has_gap = false;
    for (const auto& [pid, who] : workers) {
      has_gap |= pid > std::exchange(last, pid) + 1;
      if (who->local_rank) first_pids.insert(int64_t{pid} - *who->local_rank);
    }
    if (has_gap || first_pids != std::set<int64_t>{workers.begin()->first}) continue;
    for (const auto& [pid, who] : workers) who->local_rank = pid - workers.begin()->first;
  }
}

bool seems_on_one_machine(const std::vector<Witness>& witnesses, const JobShape& shape) {
  if (Launchers(witnesses).are_several()) return false;
  std::set<std::string> names;
  std::set<std::string> addresses;
  std::set<std::string> streams;
  std::set<int> tasks;
  std::map<int, int> pids;  // by local rank
  for (const Witness& witness : witnesses) {
    const Identity& who = witness.identity;
    if (!who.host.empty()) (is_address(who.host) ? addresses : names).insert(short_host(who.host));
    if (!who.stream.empty() && who.local_rank) streams.insert(who.stream);
    if (who.task) tasks.insert(*who.task);
    if (witness.rank >= std::max(shape.local_size, most_ranks_assumed_local)) return false;
    if (who.local_rank && who.pid &&
        pids.try_emplace(*who.local_rank, *who.pid).first->second != who.pid)
      return false;
  }
  return std::max({names.size(), addresses.size(), streams.size(), tasks.size()}) <= 1 &&
         shape.world_size <= (shape.local_size > 0 ? shape.local_size : most_ranks_assumed_local);
}

void rank_by_local_rank(std::vector<Witness>& witnesses, const JobShape& shape) {
  LocalNames first_ranks(witnesses);  // of each machine
  bool all_start_at_zero = true;
  for (const Witness& witness : witnesses) {
    if (!witness.rank || !witness.identity.local_rank) continue;
    first_ranks.add(witness, 0, *witness.rank - *witness.identity.local_rank);
    all_start_at_zero &= witness.rank == witness.identity.local_rank;
  }
  const bool is_one_machine = all_start_at_zero && seems_on_one_machine(witnesses, shape);
  for (Witness& witness : witnesses) {
    if (!may_be_a_rank(witness) || !witness.identity.local_rank) continue;
    if (const auto first = is_one_machine ? 0 : first_ranks.find(witness, 0))
      set_rank(witness, int64_t{*first} + *witness.identity.local_rank);
  }
}

// A task is a rank, unless it is a launcher or a server with ranks of its own.
void rank_by_task(std::vector<Witness>& witnesses) {
  std::map<int, int> pids;  // of processes that use NCCL, by task
  for (const Witness& witness : witnesses) {
    const Identity& who = witness.identity;
    if (who.local_rank || (who.tp_rank && !who.task)) return;
    if (!who.task) continue;
    if (witness.rank && witness.rank != who.task) return;
    if (who.pid && !witness.communicators.empty() &&
        pids.try_emplace(*who.task, *who.pid).first->second != who.pid)
      return;
  }
  for (Witness& witness : witnesses) {
    if (may_be_a_rank(witness) && witness.identity.task) set_rank(witness, *witness.identity.task);
  }
}

int widest_communicator(const std::vector<Witness>& witnesses) {
  int widest = 0;
  for (const Witness& witness : witnesses) {
    for (const auto& end : witness.communicators) widest = std::max(widest, end->event.size);
  }
  return std::min(widest, most_ranks);
}

// The first communicator that is as wide as the job numbers the ranks as the job does.
void rank_by_communicator(std::vector<Witness>& witnesses, int world_size) {
  std::vector<std::pair<Witness*, int>> claims;
  std::map<int, std::pair<std::string, std::optional<int>>> holders;
  std::set<std::pair<std::string, std::optional<int>>> seen;
  for (Witness& witness : witnesses) {
    const auto end = std::ranges::find_if(
        witness.communicators, [&](const auto& one) { return one->event.size == world_size; });
    const std::pair process(witness.identity.host, witness.identity.pid);
    if (end == witness.communicators.end() || !seen.insert(process).second) continue;
    const int rank = (*end)->event.own_rank;
    if (!holders.try_emplace(rank, process).second || witness.rank.value_or(rank) != rank) return;
    claims.emplace_back(&witness, rank);
  }
  for (const auto& [witness, rank] : claims) set_rank(*witness, rank);
}

// Old watchdogs name only the rank within the group. That says who else printed, where a pid or a
// file of its own sets the process apart.
void rank_by_group(std::vector<Witness>& witnesses) {
  std::map<uint32_t, int> voices;  // by file: witnesses that are known to be apart
  for (const Witness& witness : witnesses)
    voices[witness.episode->file] += witness.rank || !witness.identity.role.empty() ? 1 : 0;
  std::map<int, Witness*> claims;
  for (Witness& witness : witnesses) {
    std::set<int> own_ranks;
    for (const Statement& statement : witness.statements) {
      if (const auto* timeout = std::get_if<Timeout>(&statement.content))
        own_ranks.insert(timeout->group.own_rank);
    }
    const bool is_alone = voices.size() > 1 && voices[witness.episode->file] == 0;
    if (!may_be_a_rank(witness) || own_ranks.size() != 1 || !(witness.identity.pid || is_alone))
      continue;
    if (!claims.try_emplace(*own_ranks.begin(), &witness).second) return;
  }
  for (const auto& [rank, witness] : claims) set_rank(*witness, rank);
}

// Where each rank has a file, the lines with no prefix are that rank's too.
void rank_by_file(std::vector<Witness>& witnesses) {
  constexpr int several = -1;
  std::map<uint32_t, int> owners;
  for (const Witness& witness : witnesses) {
    if (!witness.rank && witness.identity.role.empty()) continue;
    int& owner =
        owners.try_emplace(witness.episode->file, witness.rank.value_or(several)).first->second;
    if (owner != witness.rank) owner = several;
  }
  std::erase_if(owners, [](const auto& entry) { return entry.second == several; });
  if (owners.size() < 2) return;
  for (Witness& witness : witnesses) {
    const auto owner = owners.find(witness.episode->file);
    if (owner != owners.end() && may_be_a_rank(witness)) witness.rank = owner->second;
  }
}

bool speaks_for_itself(const Statement& statement) {
  const auto* sighting = std::get_if<Sighting>(&statement.content);
  return sighting != nullptr ? sighting->is_alive
                             : !std::holds_alternative<Ended>(statement.content);
}

void add_rank(const Testimony& testimony, const Witness& witness, Evidence& evidence) {
  Rank& rank = rank_numbered(evidence, *witness.rank);
  if (rank.host.empty()) rank.host = short_host(witness.identity.host);
  if (rank.pid == 0) rank.pid = witness.identity.pid.value_or(0);
  const auto last =
      std::find_if(witness.statements.rbegin(), witness.statements.rend(), speaks_for_itself);
  if (last == witness.statements.rend() && witness.communicators.empty()) return;
  if (rank.sight == Sight::none) rank.sight = Sight::messages;
  if (last != witness.statements.rend() && rank.sight == Sight::messages)
    rank.last_heard = std::max(rank.last_heard, testimony.origin(witness, *last));
}

}  // namespace

void add_roster(Testimony& testimony, Evidence& evidence) {
  std::vector<Witness>& witnesses = testimony.witnesses;
  const Episode nowhere;
  std::vector<Witness> traced;
  for (const auto& [number, rank] : evidence.ranks) {
    if (rank.pid > 0) traced.push_back({{.host = rank.host, .pid = rank.pid}, &nowhere, number});
  }
  const JobShape shape = largest_shape(testimony);
  const int64_t laid_out =
      int64_t{shape.tp_size} * std::max(shape.pp_size, 1) * std::max(shape.dp_size, 1);
  Postmortem& job = *evidence.postmortem;
  const int stated =
      std::max(shape.world_size, laid_out <= most_ranks ? static_cast<int>(laid_out) : 0);
  const int widest = widest_communicator(witnesses);

  for (Witness& witness : witnesses) witness.rank = witness.identity.rank;
  rank_by_layout(witnesses, shape);
  rank_by_pid(witnesses, traced);
  if (widest >= std::max(stated, job.world_size)) rank_by_communicator(witnesses, widest);
  rank_by_pid(witnesses, traced);
  count_off_workers(witnesses);
  rank_by_local_rank(witnesses, shape);
  rank_by_task(witnesses);
  rank_by_pid(witnesses, traced);
  rank_by_group(witnesses);
  rank_by_file(witnesses);

  for (const Witness& witness : witnesses) {
    if (witness.rank) add_rank(testimony, witness, evidence);
  }
  const int seen = evidence.ranks.empty() ? 0 : evidence.ranks.rbegin()->first + 1;
  const int known = std::max({stated, widest, job.knows_world_size ? job.world_size : 0});
  job.world_size = std::max({known, seen, job.world_size});
  job.knows_world_size = known == job.world_size && known > 0;
}

}  // namespace llmbench::reports::join
