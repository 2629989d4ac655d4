#include "harness/run/job_watch.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

#include "harness/probe/clocks.h"
#include "harness/probe/pipes.h"
#include "harness/probe/process.h"
#include "harness/probe/snapshot.h"
#include "harness/probe/software.h"
#include "harness/run/job_share.h"
#include "reports/readers/kernel_status.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;
using reports::Ending;

// These keep a report within 3 s of the stall limit, and within 2 s of a mismatch.
constexpr SnapshotOptions at_a_stall{.interval = 500ms, .budget = 1600ms};
constexpr SnapshotOptions at_a_mismatch{.interval = 100ms, .budget = 500ms};

// A rank may die before its trace has been noticed, so at first every process is watched.
constexpr int64_t start_up_ns = 120'000'000'000;

bool is_obstructed(pid_t pid) {
  const std::optional<ProcessStatus> status = process_status(pid);
  if (status && (status->state == 'T' || status->state == 't')) return true;
  return std::ranges::any_of(std::array{STDOUT_FILENO, STDERR_FILENO}, [&](int fd) {
    return pipe_level(pid, fd).value_or(PipeLevel{}).is_full;
  });
}

uint64_t progress_of(const JobWatch::RankId& rank) {
  return trace::peek_header(rank.first).value_or(trace::Header{}).lanes.at(rank.second).progress;
}

int rank_of(const std::filesystem::path& file, const trace::Header& header, size_t lane) {
  if (header.launcher_rank >= 0 && header.lane_count == 1) return header.launcher_rank;
  const trace::Reader trace(file);
  for (const auto& [id, communicator] : trace.communicators()) {
    if (communicator.lane == lane) return communicator.rank;
  }
  return 0;
}

}  // namespace

JobWatch::JobWatch(Recording& recording, pid_t root, WatchOptions options)
    : recording_(recording),
      root_(root),
      stall_(options.stall),
      is_foreign_(options.is_foreign),
      started_ns_(now_ns()),
      sampler_(recording.folder() / reports::run_folder::resources, root, options.effort),
      // Space in /dev/shm comes back as the others die too.
      exits_([this](const reports::ProcessExit& exit) {
        if (exit.signal == SIGBUS || exit.code.value_or(0) != 0) sampler_.sample_shared_memory();
      }),
      divergence_(recording, options.stall, options.effort) {
  recording.writer().launched(root);
  if (const auto share = share_of_task(getpid())) recording.writer().share_known(*share);
  knows_its_share_ = share_of_machine(getpid()).has_value();
}

// A launcher that we started knows better than variables that were left in our environment. A
// process tells this even if it never comes to join.
void JobWatch::learn_share_from(const trace::Header& header) {
  if (knows_its_share_ || !is_visible(header) || !asked_for_share_.insert(header.pid).second)
    return;
  const std::optional<double> share = share_of_machine(header.pid);
  knows_its_share_ = share.has_value();
  if (share) recording_.writer().share_known(*share);
}

// All that we started, orphans included, but not a keeper between us and the root.
std::vector<pid_t> JobWatch::processes() const {
  std::vector<pid_t> pids = is_foreign_ ? job_of(root_) : descendants_of(getpid());
  const std::optional<ProcessStatus> root = is_foreign_ ? std::nullopt : process_status(root_);
  std::erase_if(pids, [&](pid_t pid) { return pid == getpid() || (root && pid == root->parent); });
  for (const auto& [file, pid] : live_traces_) {
    if (std::ranges::count(pids, pid) == 0) pids.push_back(pid);
  }
  return pids;
}

void JobWatch::look_at_traces() {
  std::vector<pid_t> new_ranks;
  const std::vector<std::filesystem::path> files = recording_.live_traces();
  std::erase_if(ended_traces_,
                [&](const auto& file) { return !std::ranges::binary_search(files, file); });
  for (const std::filesystem::path& file : files) {
    const auto header = ended_traces_.contains(file) ? std::nullopt : trace::peek_header(file);
    if (!header) continue;
    learn_share_from(*header);
    const auto lanes = lanes_of(*header);
    for (size_t index = 0; index < lanes.size(); ++index) {
      if (lanes[index].progress == 0) continue;  // it has no communicator, so it is not a rank
      const auto [entry, is_new] = lanes_.try_emplace({file, index});
      Lane& lane = entry->second;
      if (is_new) {
        lane.state = {header->pid, rank_of(file, *header, index)};
        std::erase_if(ended_ranks_, [&](const auto& old) { return old.rank == lane.state.rank; });
        if (is_visible(*header) && live_traces_.emplace(file, header->pid).second)
          new_ranks.push_back(header->pid);
      }
      lane.watchdog.observe(lanes[index].progress, now_ns());
      lane.state.calls = lanes[index].calls;
      lane.state.progress = lanes[index].progress;
      lane.state.quiet = lane.watchdog.quiet();
    }
    // A helper that only imported PyTorch, of which a server may start thousands.
    if (lanes.empty() && has_ended(*header) &&
        trace::peek_header(file).value_or(*header).lane_count == 0) {
      ended_traces_.insert(file);
      asked_for_share_.erase(header->pid);
    }
  }
  if (new_ranks.empty()) return;
  for (const pid_t pid : new_ranks) {
    rank_pids_.insert(pid);
    exits_.watch(pid);
    sampler_.add(pid);
  }
  new_ranks.push_back(root_);
  if (const auto words = identify_software(new_ranks); !words.empty())
    recording_.writer().software_seen(words);
}

// The watching thread may be a moment behind, and this may be the last call before the report.
void JobWatch::collect_exits() {
  const auto is_overdue = [this](const auto& entry) {
    return !is_alive(entry.second) && !unclaimed_exits_.contains(entry.second);
  };
  for (const int64_t deadline_ns = now_ns() + 500'000'000;; std::this_thread::sleep_for(1ms)) {
    for (const reports::ProcessExit& exit : exits_.take_exits()) unclaimed_exits_[exit.pid] = exit;
    const auto overdue = std::ranges::find_if(live_traces_, is_overdue);
    if (overdue == live_traces_.end()) return;
    if (now_ns() > deadline_ns) unclaimed_exits_[overdue->second] = {overdue->second, now_ns()};
  }
}

std::vector<reports::ProcessExit> JobWatch::observe() {
  if (rank_pids_.empty() && now_ns() - started_ns_ < start_up_ns) {
    for (const pid_t pid : descendants_of(root_)) exits_.watch(pid);
  }
  look_at_traces();
  collect_exits();

  std::vector<reports::ProcessExit> exits;
  std::erase_if(unclaimed_exits_, [&](const auto& entry) {
    if (is_rank(entry.first)) exits.push_back(entry.second);
    return is_rank(entry.first);
  });
  std::ranges::sort(exits, {}, &reports::ProcessExit::time_ns);
  std::erase_if(live_traces_, [&](const auto& entry) {
    const bool ended = std::ranges::count(exits, entry.second, &reports::ProcessExit::pid) > 0;
    if (ended) ended_traces_.insert(entry.first);
    return ended;
  });
  if (exits.empty()) return exits;
  std::erase_if(lanes_, [&](const auto& entry) {
    const bool ended = ended_traces_.contains(entry.first.first);
    if (ended) ended_ranks_.emplace_back(entry.second.state).has_ended = true;
    return ended;
  });
  return exits;
}

std::vector<RankState> JobWatch::rank_states() const {
  std::vector<RankState> states = ended_ranks_;
  for (const auto& [id, lane] : lanes_) states.push_back(lane.state);
  std::ranges::stable_sort(states, {}, &RankState::rank);
  return states;
}

// NCCL's own kernels are watched through their calls.
std::set<JobWatch::RankId> JobWatch::stalled_streams() const {
  std::set<RankId> stalled;
  for (const auto& process : reports::read_live_kernels(recording_.rings(), now_ns())) {
    size_t stream = 0;
    for (const reports::PendingKernel& kernel : process.pending) {
      if (!kernel.is_nccls() && kernel.age_ns >= stall_.count())
        stalled.emplace(recording_.rings() / std::to_string(process.pid), stream++);
    }
  }
  return stalled;
}

std::set<JobWatch::RankId> JobWatch::stalled_ranks() const {
  std::set<RankId> stalled = stalled_streams();
  for (const auto& [rank, lane] : lanes_) {
    if (lane.state.quiet >= stall_) stalled.insert(rank);
  }
  return stalled;
}

bool JobWatch::any_rank_advances() const {
  return std::ranges::any_of(
      lanes_, [this](const auto& entry) { return entry.second.state.quiet < stall_; });
}

bool JobWatch::stands_still() const {
  return std::ranges::all_of(
      lanes_, [](const auto& entry) { return entry.second.state.quiet >= at_a_mismatch.interval; });
}

bool JobWatch::has_resumed() const {
  if (!std::ranges::includes(stalled_streams(), streams_at_capture_)) return true;
  return std::ranges::any_of(progress_at_capture_, [](const auto& entry) {
    return progress_of(entry.first) != entry.second;
  });
}

bool JobWatch::seems_obstructed() const {
  std::set<pid_t> pids{root_};
  for (const auto& [file, rank] : live_traces_) {
    for (pid_t pid = rank; pid > 1 && pid != getpid() && pids.insert(pid).second;)
      pid = process_status(pid).value_or(ProcessStatus{}).parent;
  }
  return std::ranges::any_of(pids, is_obstructed);
}

bool JobWatch::seems_lopsided() {
  const int64_t time_ns = now_ns();
  const double elapsed_s =
      static_cast<double>(time_ns - std::exchange(cpu_read_ns_, time_ns)) / 1e9;
  const std::map<pid_t, double> before = std::exchange(cpu_seconds_, {});
  bool some_spin = false;
  bool some_rest = false;
  for (const auto& [file, pid] : live_traces_) {
    cpu_seconds_[pid] = process_status(pid).value_or(ProcessStatus{}).cpu_seconds;
    if (!before.contains(pid)) continue;
    const bool spins = cpu_seconds_[pid] - before.at(pid) > 0.1 * elapsed_s;
    some_spin |= spins;
    some_rest |= !spins;
  }
  return some_spin && some_rest;
}

void JobWatch::capture(const CaptureOptions& options) {
  suspected_divergence_ = options.ending == Ending::diverged;
  std::optional<reports::Snapshot> snapshot;
  const auto look_inside = [&] {
    const bool is_still =
        options.ending == Ending::stalled || options.ending == Ending::never_ready;
    if (options.takes_snapshot)
      snapshot = take_snapshot(processes(), is_still ? at_a_stall : at_a_mismatch);
  };
  if (!options.is_ending) look_inside();
  if (options.ending != Ending::completed) sampler_.sample_shared_memory();
  sampler_.save_gpu_loads();
  look_at_traces();

  const std::chrono::nanoseconds limit = options.short_limit.value_or(stall_);
  std::chrono::nanoseconds silence{};
  streams_at_capture_ = stalled_streams();
  progress_at_capture_.clear();
  for (const auto& [id, lane] : lanes_) silence = std::max(silence, lane.state.quiet);
  for (auto& [id, lane] : lanes_) {
    lane.calls_at_capture = lane.state.calls;
    if (lane.state.quiet >= limit || (silence < limit && streams_at_capture_.empty()))
      progress_at_capture_[id] = lane.state.progress;
  }

  Recording::Moment moment;
  moment.capture.ending = options.ending;
  moment.capture.server_stall = options.server_stall;
  moment.copies_rings = !options.is_for_a_glance;
  moment.snapshot = [&] {
    if (options.is_ending) look_inside();
    if (options.is_ending && snapshot) drop_what_the_signal_changed(*snapshot);
    return snapshot ? &*snapshot : nullptr;
  };
  if (options.short_limit && options.ending == Ending::stalled)
    moment.capture.short_silence_ns = std::max(silence, limit).count();
  // Half the limit, since the ranks of one hang stop a little after each other.
  const auto recently = options.ending == Ending::interrupted ? limit : limit / 2;
  moment.is_advancing = [&](const auto& file, size_t index) {
    const auto lane = lanes_.find({file, index});
    return lane != lanes_.end() && (lane->second.state.quiet < recently ||
                                    progress_of(lane->first) != lane->second.state.progress);
  };
  if (options.only) {
    moment.includes = [&](const auto& file) {
      return options.only->contains(trace::peek_header(file).value_or(trace::Header{}).pid);
    };
  }
  has_a_capture_ = true;
  recording_.capture(std::move(moment));
}

// Once the job has begun to end, only a stopped process is surely as it was.
void JobWatch::drop_what_the_signal_changed(reports::Snapshot& snapshot) const {
  const auto has_gone = [](const auto& entry) { return !is_alive(entry.second); };
  if (!has_resumed() && std::ranges::none_of(live_traces_, has_gone)) return;
  std::erase_if(snapshot.processes, [](const auto& process) { return !process.stopped; });
  snapshot.missing = {"The signal to stop reached the ranks before a snapshot could be taken."};
}

bool JobWatch::is_outrunning_the_capture() const {
  return std::ranges::any_of(lanes_, [](const auto& entry) {
    return entry.second.state.calls - entry.second.calls_at_capture > trace::segment_records / 2;
  });
}

void JobWatch::resume() {
  if (std::exchange(has_a_capture_, false)) recording_.writer().resumed();
  if (std::exchange(suspected_divergence_, false)) divergence_.dismiss();
}

void JobWatch::start_afresh() {
  for (auto& [id, lane] : lanes_) {
    lane.watchdog = {};
    lane.state.quiet = {};
  }
  for (const std::filesystem::path& file : ended_traces_) {
    std::filesystem::remove(file);
    std::filesystem::remove(std::filesystem::path(file).replace_extension(".kernels"));
    std::filesystem::remove(recording_.traces() / file.filename());
  }
  ended_ranks_.clear();
  rank_pids_.clear();
  for (const auto& [file, pid] : live_traces_) rank_pids_.insert(pid);
}

}  // namespace llmbench::harness
