#include "reports/diagnose/kernels.h"

#include <algorithm>

#include <fmt/format.h>

#include "reports/diagnose/activity.h"
#include "reports/diagnose/bypass.h"
#include "reports/diagnose/seconds.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

double stall_limit_s(const Evidence& evidence) {
  return evidence.run ? evidence.run->manifest.stall_s : 0;
}

bool runs_in(const Rank& rank, const ProcessKernels& process) {
  return rank.pid == process.pid && rank.host == process.host &&
         (rank.part == process.part || rank.part == no_part);
}

std::vector<int> ranks_in(const Evidence& evidence, const ProcessKernels& process) {
  std::vector<int> ranks;
  for (const auto& [number, rank] : evidence.ranks) {
    if (runs_in(rank, process)) ranks.push_back(number);
  }
  return ranks;
}

std::string name_process(const Evidence& evidence, const ProcessKernels& process) {
  const std::vector<int> ranks = ranks_in(evidence, process);
  return ranks.empty() ? fmt::format("process {}", process.pid) : name_ranks(ranks);
}

const ProcessKernels* kernels_of(const Evidence& evidence, const Rank& rank) {
  const auto process = std::ranges::find_if(
      evidence.kernels, [&](const ProcessKernels& one) { return runs_in(rank, one); });
  return process != evidence.kernels.end() ? &*process : nullptr;
}

bool can_be_seen(const ProcessKernels* process) {
  return process != nullptr && process->is_current && process->problem.empty();
}

bool communicates(const PendingKernel& kernel) {
  return kernel.is_nccls() || is_communication_kernel(kernel);
}

// Some kernels are meant never to end. The job has then got on while they ran.
bool is_persistent(const Evidence& evidence, const PendingKernel& kernel) {
  if (kernel.queued > 0 || communicates(kernel) || !evidence.run || !evidence.run->capture)
    return false;
  const double margin_s = stall_limit_s(evidence) / 2;
  const int64_t began_ns = evidence.run->capture->time_ns - kernel.age_ns;
  const auto was_served_since = [&](const RequestRecord& request) {
    return request.outcome == Outcome::completed && seconds(request.ended_ns - began_ns) > margin_s;
  };
  return seconds(kernel.overtaken_ns) > margin_s ||
         std::ranges::any_of(evidence.run->requests, was_served_since);
}

// NVML counts the time in which any kernel runs, even one that only spins.
bool was_idle(const Gpu& gpu, int64_t since_ns, int64_t capture_ns) {
  constexpr int most_idle_percent = 10;
  constexpr int64_t nvml_lag_ns = 1'500'000'000;
  const auto end = std::ranges::upper_bound(gpu.loads, capture_ns, {}, &GpuLoad::time_ns);
  return end != gpu.loads.begin() && end[-1].busy_percent <= most_idle_percent &&
         end[-1].time_ns >= std::max(since_ns + nvml_lag_ns, capture_ns - nvml_lag_ns);
}

// A record also lacks an end if its kernel was skipped, or waits for something that is no kernel.
bool is_refuted_by_nvml(const Evidence& evidence, const ProcessKernels& process,
                        const PendingKernel& kernel) {
  int idle = 0;
  for (int part = 0; part < evidence.part_count(); ++part) {
    const Run& run = evidence.run_of(part);
    if (run.manifest.host != process.host || !run.capture) continue;
    for (const Gpu& gpu : evidence.resources_of(part).gpus) {
      if (!gpu.pids.empty() && std::ranges::count(gpu.pids, process.pid) == 0) continue;
      if (!was_idle(gpu, run.capture->time_ns - kernel.age_ns, run.capture->time_ns)) return false;
      ++idle;
    }
  }
  return idle > 0;
}

// Only the oldest on a device is sure to be running. Of several devices', one that waits for no
// peer says most.
const PendingKernel* running_kernel(const Evidence& evidence, const ProcessKernels* process) {
  if (!can_be_seen(process)) return nullptr;
  const PendingKernel* oldest = nullptr;
  std::set<int> devices;
  for (const PendingKernel& kernel : process->pending) {
    if (is_refuted_by_nvml(evidence, *process, kernel)) continue;
    if (is_persistent(evidence, kernel) || !devices.insert(kernel.device).second) continue;
    if (!communicates(kernel)) return &kernel;
    if (oldest == nullptr) oldest = &kernel;
  }
  return oldest;
}

const ProcessSnapshot* snapshot_of(const Evidence& evidence, const ProcessKernels& kernels) {
  if (!evidence.snapshot) return nullptr;
  const auto& processes = evidence.snapshot->processes;
  const auto process = std::ranges::find_if(processes, [&](const ProcessSnapshot& one) {
    return one.pid == kernels.pid && one.part == kernels.part &&
           evidence.run_of(one.part).manifest.host == kernels.host;
  });
  return process != processes.end() ? &*process : nullptr;
}

bool has_fallen_silent(const Evidence& evidence, const ProcessKernels& kernels) {
  const ProcessSnapshot* process = snapshot_of(evidence, kernels);
  return !kernels.is_current && kernels.problem.empty() && process != nullptr &&
         !process->stopped && !process->exit_code && !process->exit_signal;
}

// Without a snapshot it may, which makes the supervisor take one.
bool awaits_its_gpu(const Evidence& evidence, const ProcessKernels& kernels) {
  if (!evidence.snapshot) return true;
  const ProcessSnapshot* process = snapshot_of(evidence, kernels);
  const auto is_the_drivers = [](const Frame& frame) {
    return file_name(frame.module).starts_with("libcuda.so");
  };
  return process != nullptr &&
         std::ranges::any_of(process->threads, [&](const ThreadSnapshot& thread) {
           if (thread.native.empty()) return is_spinning(thread);
           return (is_spinning(thread) || thread.tid == process->pid) &&
                  std::ranges::any_of(thread.native, is_the_drivers);
         });
}

std::string describe(const Evidence& evidence, const ProcessKernels& process,
                     const PendingKernel& kernel) {
  return fmt::format("Device {} of {} had been in {:.300} for {:.1f} s, with {} behind it.",
                     kernel.device, name_process(evidence, process), kernel.signature,
                     seconds(kernel.age_ns), counted(kernel.queued, "kernel"));
}

// Processes that are stuck in kernels of one sort.
struct StuckSet {
  std::vector<int> ranks;
  std::set<std::string> kernels;
  std::vector<std::string> lines;
  std::string first_kernel;
  std::string first_process;
  bool shares_a_process = false;  // with other ranks, and which device is whose is not known

  void add(const Evidence& evidence, const ProcessKernels& process, const PendingKernel& kernel) {
    constexpr size_t most_shown = 4;
    const std::vector<int> own = ranks_in(evidence, process);
    ranks.insert(ranks.end(), own.begin(), own.end());
    std::ranges::sort(ranks);
    shares_a_process |= own.size() > 1;
    if (kernels.empty()) {
      first_kernel = kernel.name;
      first_process = name_process(evidence, process);
    }
    kernels.insert(kernel.name);
    if (lines.size() < most_shown) lines.push_back(describe(evidence, process, kernel));
  }

  bool has(int rank) const { return std::ranges::binary_search(ranks, rank); }
  std::string names() const { return ranks.empty() ? first_process : name_ranks(ranks); }
};

class KernelExplainer {
 public:
  KernelExplainer(const Evidence& evidence, const WaitGraph& graph,
                  const std::optional<Finding>& by_calls)
      : evidence_(evidence), graph_(graph), by_calls_(by_calls) {
    for (const ProcessKernels& process : evidence.kernels) {
      const PendingKernel* kernel = running_kernel(evidence, &process);
      if (kernel == nullptr || !is_stuck(process, *kernel)) continue;
      if (!communicates(*kernel)) {
        computing_.add(evidence, process, *kernel);
      } else if (is_in_an_unrecorded_collective(process, *kernel)) {
        waiting_.add(evidence, process, *kernel);
      }
    }
  }

  std::optional<Finding> explain() const {
    if (!computing_.kernels.empty()) return blame_kernel();
    if (waiting_.ranks.empty() || waiting_.shares_a_process) return std::nullopt;
    return blame_absent_peers();
  }

 private:
  // Where nothing else is amiss, it must have outlasted the whole limit, and hold something up.
  bool is_stuck(const ProcessKernels& process, const PendingKernel& kernel) const {
    const auto advances = [&](int rank) { return evidence_.ranks.at(rank).advancing; };
    if (std::ranges::any_of(ranks_in(evidence_, process), advances)) return false;
    if (by_calls_) return seconds(kernel.age_ns) >= stall_limit_s(evidence_) / 2;
    return seconds(kernel.age_ns) >= stall_limit_s(evidence_) &&
           (kernel.queued > 0 || awaits_its_gpu(evidence_, process));
  }

  // Idle workers wait in NCCL's other kernels, and a recorded call says more than its kernel does.
  bool is_in_an_unrecorded_collective(const ProcessKernels& process,
                                      const PendingKernel& kernel) const {
    const auto has_a_wait = [&](int rank) { return graph_.wait_of(rank) != nullptr; };
    return !kernel.is_nccls() || (is_communication_kernel(kernel) &&
                                  std::ranges::none_of(ranks_in(evidence_, process), has_a_wait));
  }

  // Its GPU is seen to be in no long kernel, not even to wait for another rank.
  bool is_stuck_on_the_host(int number) const {
    const auto rank = evidence_.ranks.find(number);
    if (rank == evidence_.ranks.end()) return false;
    const ProcessKernels* process = kernels_of(evidence_, rank->second);
    return can_be_seen(process) && running_kernel(evidence_, process) == nullptr;
  }

  Finding about(FindingKind kind, const StuckSet& stuck) const {
    Finding finding{.kind = kind, .kernel = stuck.first_kernel, .evidence = stuck.lines};
    std::set<int> involved(computing_.ranks.begin(), computing_.ranks.end());
    involved.insert(waiting_.ranks.begin(), waiting_.ranks.end());
    for (const int rank : graph_.involved()) involved.insert(rank);
    finding.involved.assign(involved.begin(), involved.end());
    return finding;
  }

  // A kernel of any name may be waiting for a peer. That is likely if a rank's calls wait for a
  // host, or if most ranks are in one kernel and the rest in none.
  std::optional<Finding> blame_kernel() const {
    const auto on_the_host = [&](int rank) { return is_stuck_on_the_host(rank); };
    if (by_calls_ && by_calls_->kind == FindingKind::missing_rank &&
        std::ranges::any_of(by_calls_->culprits, on_the_host))
      return std::nullopt;
    const size_t stuck = computing_.ranks.size();
    const size_t all = evidence_.ranks.size();
    const auto hosts = std::ranges::count_if(
        evidence_.ranks, [&](const auto& entry) { return on_the_host(entry.first); });
    const bool may_wait =
        hosts > 0 && stuck > 1 && 2 * stuck > all && computing_.kernels.size() == 1;

    Finding finding = about(FindingKind::kernel_stall, computing_);
    finding.summary = fmt::format("On {}, the kernel {} never ended.", computing_.names(),
                                  fmt::join(computing_.kernels, " or "));
    if (!computing_.shares_a_process && !may_wait && (stuck < all || all == 1))
      finding.culprits = computing_.ranks;
    if (may_wait)
      finding.evidence.emplace_back("It may be waiting for the ranks that are not in it.");
    if (!waiting_.ranks.empty()) {
      finding.evidence.push_back(
          fmt::format("That holds up {} in {}.", waiting_.names(), waiting_.first_kernel));
    }
    finding.advice = fmt::format(
        "look for a loop in {} that cannot end on this batch. If it is only long, raise the stall "
        "limit.",
        finding.kernel);
    return finding;
  }

  // The kernel's group is not known. The smallest communicators that hold it stand in.
  std::set<int> peers_outside() const {
    std::map<int, std::set<int>> by_size;
    for (const Communicator& communicator : evidence_.communicators) {
      std::set<int> outside;
      for (const auto& [local, member] : communicator.members) {
        if (!waiting_.has(member.rank)) outside.insert(member.rank);
      }
      if (!outside.empty() && communicator.members.size() - outside.size() == waiting_.ranks.size())
        by_size[communicator.size].merge(outside);
    }
    if (!by_size.empty()) return by_size.begin()->second;
    std::set<int> outside;
    for (const auto& [number, rank] : evidence_.ranks) {
      if (!waiting_.has(number)) outside.insert(number);
    }
    return outside;
  }

  std::optional<Finding> blame_absent_peers() const {
    const std::set<int> outside = peers_outside();
    // Those that wait in a call are victims, unless all do.
    std::vector<int> absent;
    std::ranges::copy_if(outside, std::back_inserter(absent),
                         [&](int rank) { return graph_.wait_of(rank) == nullptr; });
    if (absent.empty()) absent.assign(outside.begin(), outside.end());
    bool all_seen = true;
    for (const int number : absent) {
      const Rank& rank = evidence_.ranks.at(number);
      const ProcessSnapshot* process = process_of(evidence_, rank);
      if (rank.advancing || runs_long_kernels(evidence_, rank) ||
          (process != nullptr && is_working(evidence_, *process)))
        return std::nullopt;
      all_seen &= can_be_seen(kernels_of(evidence_, rank));
    }
    if (absent.empty() || !all_seen || absent.size() > waiting_.ranks.size()) {
      if (by_calls_ &&
          std::ranges::any_of(by_calls_->culprits, [&](int rank) { return !waiting_.has(rank); }))
        return std::nullopt;
      return blame_nobody(absent);
    }

    Finding finding = about(FindingKind::missing_rank, waiting_);
    finding.culprits = absent;
    std::vector<int> involved;
    std::ranges::set_union(finding.involved, absent, std::back_inserter(involved));
    finding.involved = involved;
    finding.summary =
        fmt::format("{} never joined the kernel {}, which holds up {}.",
                    capitalized(name_ranks(absent)), finding.kernel, waiting_.names());
    finding.advice = fmt::format("see why {} did not launch that kernel.", name_ranks(absent));
    if (const Wait* wait = graph_.wait_of(absent[0])) {
      finding.evidence.push_back(fmt::format("Rank {} waits in {} instead.", wait->rank,
                                             describe_placed_call(evidence_, *wait->call)));
    } else if (const auto activity = activity_of(evidence_, evidence_.ranks.at(absent[0]))) {
      attach(finding, fmt::format("Rank {}", absent[0]), *activity);
    }
    return finding;
  }

  Finding blame_nobody(const std::vector<int>& absent) const {
    Finding finding = about(FindingKind::collective_stall, waiting_);
    finding.summary = fmt::format("On {}, the kernel {} never stopped waiting for its peers.",
                                  waiting_.names(), fmt::join(waiting_.kernels, " or "));
    if (!absent.empty()) {
      finding.evidence.push_back(fmt::format(
          "It may be waiting for {}, but the evidence singles nobody out.", name_ranks(absent)));
    }
    finding.advice =
        "turn the engine's own all-reduce and its CUDA graphs off, so that each call is recorded.";
    return finding;
  }

  const Evidence& evidence_;
  const WaitGraph& graph_;
  const std::optional<Finding>& by_calls_;
  StuckSet computing_;
  StuckSet waiting_;  // for their peers
};

}  // namespace

bool uses_a_gpu(const Evidence& evidence, const Rank& rank) {
  return kernels_of(evidence, rank) != nullptr;
}

const PendingKernel* stuck_kernel_of(const Evidence& evidence, const Rank& rank) {
  const PendingKernel* kernel = running_kernel(evidence, kernels_of(evidence, rank));
  const bool is_stuck = kernel != nullptr && !kernel->is_nccls() &&
                        seconds(kernel->age_ns) >= stall_limit_s(evidence) / 2;
  return is_stuck ? kernel : nullptr;
}

bool runs_long_kernels(const Evidence& evidence, const Rank& rank) {
  const PendingKernel* kernel = running_kernel(evidence, kernels_of(evidence, rank));
  return kernel != nullptr && !communicates(*kernel) &&
         seconds(kernel->age_ns) < stall_limit_s(evidence) / 2;
}

std::string describe_kernel(const Evidence& evidence, const Rank& rank,
                            const PendingKernel& kernel) {
  return describe(evidence, *kernels_of(evidence, rank), kernel);
}

std::optional<Finding> explain_by_kernels(const Evidence& evidence, const WaitGraph& graph,
                                          const std::optional<Finding>& by_calls) {
  return KernelExplainer(evidence, graph, by_calls).explain();
}

std::vector<std::string> remark_on_kernels(const Evidence& evidence) {
  constexpr double long_s = 2;
  std::vector<std::string> notes;
  std::map<std::string, StuckSet> blind;
  for (const ProcessKernels& process : evidence.kernels) {
    if (!process.problem.empty()) blind[process.problem].add(evidence, process, {});
    if (has_fallen_silent(evidence, process))
      blind["CUPTI stopped answering. Try another, with LLMBENCH_CUPTI"].add(evidence, process, {});
    if (process.is_current || process.pending.empty()) continue;
    const PendingKernel& kernel = process.pending[0];
    if (!kernel.is_nccls() && seconds(kernel.age_ns) >= long_s)
      notes.push_back(describe(evidence, process, kernel) + " Nothing later is known of it.");
  }
  for (const auto& [problem, processes] : blind)
    notes.push_back(
        fmt::format("The kernels of {} cannot be named: {}.", processes.names(), problem));
  return notes;
}

}  // namespace llmbench::reports
