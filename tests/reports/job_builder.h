#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "reports/diagnose/diagnose.h"

namespace llmbench::test {

// Builds the evidence of an imaginary job, call by call.
class JobBuilder {
 public:
  using Progress = reports::Progress;
  using Ranks = std::vector<int>;

  // Communicator 0 has all the ranks.
  explicit JobBuilder(int size) : all(size) {
    std::iota(all.begin(), all.end(), 0);
    for (const int rank : all) evidence.ranks[rank] = {rank, "host", 100 + rank};
    add_communicator(all);
  }

  int add_communicator(const Ranks& ranks) {
    reports::Communicator& added = evidence.communicators.emplace_back();
    for (const int rank : ranks) added.members[added.size++] = {rank};
    return static_cast<int>(evidence.communicators.size()) - 1;
  }

  struct Details {
    Progress progress = Progress::finished;
    int communicator = 0;
    int line = 0;  // of model.py
    int64_t duration_ns = 0;
  };

  JobBuilder& call(const Ranks& ranks, reports::Signature signature, Details details) {
    for (const int rank : ranks) {
      reports::Call call{.signature = signature,
                         .called_ns = now_ns,
                         .duration_ns = details.duration_ns,
                         .communicator = details.communicator,
                         .site = site_at(details.line),
                         .progress = details.progress};
      if (trace::is_p2p(signature.op))
        call.seq = ++transfers_[{rank, signature.op, signature.peer}];
      for (auto& [local, member] : evidence.communicators[details.communicator].members) {
        if (member.rank == rank && trace::is_collective(signature.op))
          call.seq = ++member.collectives;
      }
      evidence.ranks[rank].calls.push_back(call);
      ++evidence.recorded_calls;
    }
    return *this;
  }
  JobBuilder& call(const Ranks& ranks, reports::Signature signature) {
    return call(ranks, signature, {});
  }

  // As though `supervisor` had watched the job to this ending.
  reports::Run& supervise(const std::string& supervisor, reports::Ending ending) {
    return evidence.run.emplace(reports::Run{.manifest = {.command = supervisor, .host = "host"},
                                             .capture = reports::Capture{ending}});
  }

  // The rank's process in the snapshot, which is added with one thread when first asked for.
  reports::ProcessSnapshot& process(int rank) {
    if (!evidence.snapshot) evidence.snapshot = {.host = "host"};
    auto& processes = evidence.snapshot->processes;
    const auto found = std::ranges::find(processes, 100 + rank, &reports::ProcessSnapshot::pid);
    if (found != processes.end()) return *found;
    return processes.emplace_back(reports::ProcessSnapshot{
        .pid = 100 + rank, .name = "server.py", .rank = rank, .threads = {{.tid = 100 + rank}}});
  }

  reports::Finding finding() const { return diagnose().findings.at(0); }
  reports::Report diagnose() const { return reports::diagnose(evidence); }

  int64_t now_ns = 0;  // when the next calls are made
  Ranks all;
  reports::Evidence evidence;

 private:
  int site_at(int line) {
    if (line == 0) return 0;
    const auto [entry, is_new] = sites_.try_emplace(line, evidence.sites.size());
    if (is_new) evidence.sites.push_back({{"forward", "/app/model.py", line}});
    return entry->second;
  }

  std::map<int, int> sites_;
  std::map<std::tuple<int, trace::Op, int>, uint64_t> transfers_;
};

constexpr uint8_t int64 = 4;
constexpr uint8_t bf16 = 9;

inline reports::Signature all_reduce(uint64_t count = 4096) {
  return {trace::Op::all_reduce, bf16, 0, -1, count};
}
inline reports::Signature all_gather() {
  return {trace::Op::all_gather, bf16, trace::absent, -1, 100};
}
inline reports::Signature broadcast(int root = 0) {
  return {trace::Op::broadcast, int64, trace::absent, root, 1};
}
inline reports::Signature transfer(trace::Op op, int peer) {
  return {op, bf16, trace::absent, peer, 8};
}

constexpr JobBuilder::Details stuck{reports::Progress::started};

inline std::pair<std::string_view, JobBuilder::Ranks> cause_of(const JobBuilder& job) {
  const reports::Report report = job.diagnose();
  if (report.findings.empty()) return {name_of(report.verdict), {}};
  return {name_of(report.findings[0].kind), report.findings[0].culprits};
}

inline auto is(std::string_view kind, const JobBuilder::Ranks& culprits = {}) {
  return testing::Pair(kind, culprits);
}

// A broadcast, three all-reduces of a size that changes from step to step, and an all-gather.
inline void run_steps(JobBuilder& job, int steps) {
  for (int step = 1; step <= steps; ++step) {
    job.call(job.all, broadcast(), {.line = 10});
    for (int line = 20; line < 23; ++line) job.call(job.all, all_reduce(64 * step), {.line = line});
    job.call(job.all, all_gather(), {.line = 30});
  }
}

}  // namespace llmbench::test
