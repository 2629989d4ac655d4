#include "harness/monitor/resource_sampler.h"

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <vector>

#include <spdlog/spdlog.h>

#include "harness/monitor/background_thread.h"
#include "harness/monitor/gpu_sampler.h"
#include "harness/monitor/pace.h"
#include "harness/monitor/pipe_gauges.h"
#include "harness/monitor/process_gauges.h"
#include "harness/monitor/server_metrics.h"
#include "harness/monitor/shared_memory.h"
#include "harness/probe/clocks.h"
#include "harness/probe/process.h"

namespace llmbench::harness {
namespace {

using reports::Resource;

constexpr int64_t millisecond = 1'000'000;

// The measurements, for one thread at a time.
class JobGauges {
 public:
  JobGauges(reports::ResourceLog& log, GpuSampler& gpus) : log_(log), gpus_(gpus) {}

  void adopt(const std::vector<pid_t>& roots) {
    pids_.insert(pids_.end(), roots.begin(), roots.end());
  }

  void survey() {
    find_processes();
    std::erase_if(processes_,
                  [&](const auto& entry) { return std::ranges::count(pids_, entry.first) == 0; });
    for (const pid_t pid : pids_) processes_.try_emplace(pid, pid).first->second.survey();
    pipes_.survey(pids_);
    gpus_.set_processes(pids_);
  }

  void read_levels() {
    const int64_t started_ns = now_ns();
    pipes_.read(log_);
    for (const auto& [pid, process] : processes_) process.read(log_);
    log_.forget_older_than(std::exchange(levels_read_ns_, started_ns));
  }

  void read_shared_memory() { record_shared_memory(false); }

  void record_shared_memory(bool even_if_unchanged) {
    if (even_if_unchanged) shared_memory_.forget_claims();
    const std::optional<reports::SharedMemory> area = shared_memory_.measure(pids_);
    if (!area) return;
    const auto state = std::array{area->capacity_bytes, area->free_bytes, area->claimed_bytes};
    if (std::exchange(shared_memory_state_, state) != state || even_if_unchanged) log_.add(*area);
    reports::ResourceSeries series{Resource::shm};
    const auto claimed = static_cast<double>(area->claimed_bytes);
    if (area->capacity_bytes > 0) {
      series.limit = static_cast<double>(
          std::min(area->capacity_bytes, area->claimed_bytes + area->free_bytes));
    }
    log_.add(0, series, {area->time_ns, claimed});
  }

 private:
  // Every known process is a root, so that one whose parent has gone is not lost.
  void find_processes() {
    std::set<pid_t> seen;
    for (const pid_t known : std::exchange(pids_, {})) {
      if (seen.contains(known)) continue;
      for (const pid_t pid : descendants_of(known)) {
        if (seen.insert(pid).second) pids_.push_back(pid);
      }
    }
  }

  reports::ResourceLog& log_;
  GpuSampler& gpus_;
  std::vector<pid_t> pids_;
  std::map<pid_t, ProcessGauges> processes_;
  PipeGauges pipes_;
  SharedMemoryArea shared_memory_;
  std::array<uint64_t, 3> shared_memory_state_{};
  int64_t levels_read_ns_ = 0;
};

}  // namespace

class ResourceSampler::Sampler {
 public:
  Sampler(const std::filesystem::path& file, pid_t root, double effort)
      : log_(file), effort_(effort) {
    for (Task& task : tasks_) task.pace.restart(now_ns());
    add(root);
    thread_ = start_background_thread([this] { run(); });
  }

  ~Sampler() {
    with_schedule([&] { stopping_ = true; });
    thread_.join();
    record_latest_kv_usage();
    log_.mark_plateaus();
    flush();
  }

  void add(pid_t pid) {
    const std::scoped_lock lock(schedule_mutex_);
    if (!given_.insert(pid).second) return;
    newly_given_.push_back(pid);
    for (Task& task : tasks_) task.pace.hurry();
    schedule_changed_.notify_one();
  }

  void sample_now() {
    with_gauges([&] {
      record_latest_kv_usage();
      gauges_.survey();
      gauges_.read_levels();
      gauges_.record_shared_memory(true);
    });
    gpus_.sample_now();
    log_.mark_plateaus();
    flush();
    with_schedule([&] {
      for (Task& task : tasks_) task.pace.restart(now_ns());
      restarted_ns_ = now_ns();
    });
  }

  void sample_shared_memory() {
    with_gauges([&] { gauges_.record_shared_memory(true); });
  }

  void save_gpu_loads() {
    gpus_.save_recent_loads();
    flush();
  }

  // Thinned as Pace thins the others.
  void record(KvUsage usage) {
    const int64_t time_ns = now_ns();
    std::unique_lock lock(schedule_mutex_);
    latest_kv_ = {usage, time_ns};
    if (time_ns - kv_recorded_ns_ < Pace::period_at(time_ns - restarted_ns_)) return;
    kv_recorded_ns_ = time_ns;
    lock.unlock();
    record_latest_kv_usage();
    flush();
  }

 private:
  struct Task {
    void (JobGauges::*measure)();
    Pace pace;
  };

  void record_latest_kv_usage() {
    const std::scoped_lock lock(schedule_mutex_);
    if (!latest_kv_) return;
    const auto [usage, time_ns] = *std::exchange(latest_kv_, std::nullopt);
    log_.add(0,
             {.resource = Resource::kv_blocks,
              .limit = usage.total.value_or(1),
              .is_share = !usage.total},
             {time_ns, usage.used});
  }

  void flush() {
    try {
      log_.flush();
    } catch (const std::exception& error) {
      if (!has_warned_.exchange(true)) spdlog::warn("leaks may be missed: {}", error.what());
    }
  }

  void run() {
    std::unique_lock lock(schedule_mutex_);
    while (!stopping_) {
      Task& task = *std::ranges::min_element(tasks_, {}, [](Task& t) { return t.pace.due_ns(); });
      if (const int64_t wait_ns = task.pace.due_ns() - now_ns(); wait_ns > 0) {
        schedule_changed_.wait_for(lock, std::chrono::nanoseconds(wait_ns));
        continue;
      }
      lock.unlock();
      with_gauges([&] { (gauges_.*task.measure)(); });
      lock.lock();
      const int64_t cpu_ns = thread_cpu_ns();
      const auto cost_ns = static_cast<double>(cpu_ns - std::exchange(cpu_ns_, cpu_ns));
      task.pace.measured(now_ns(), static_cast<int64_t>(cost_ns / effort_));
    }
  }

  void with_gauges(const auto& work) {
    const std::scoped_lock lock(gauges_mutex_);
    std::unique_lock schedule(schedule_mutex_);
    const std::vector<pid_t> roots = std::exchange(newly_given_, {});
    schedule.unlock();
    if (!roots.empty()) {
      gauges_.adopt(roots);
      gauges_.survey();
    }
    work();
    flush();
  }

  void with_schedule(const auto& work) {
    const std::scoped_lock lock(schedule_mutex_);
    work();
    schedule_changed_.notify_one();
  }

  reports::ResourceLog log_;
  double effort_;
  std::atomic<bool> has_warned_ = false;
  GpuSampler gpus_{log_};

  // Held for as long as a measurement takes, and taken first.
  std::mutex gauges_mutex_;
  JobGauges gauges_{log_, gpus_};

  std::mutex schedule_mutex_;
  std::condition_variable schedule_changed_;
  // Each has its own share, so that a process with thousands of mappings slows only the last.
  std::array<Task, 3> tasks_{{{&JobGauges::survey, {100 * millisecond, 0.004, 0.01}},
                              {&JobGauges::read_levels, {10 * millisecond, 0.011, 0.02}},
                              {&JobGauges::read_shared_memory, {20 * millisecond, 0.005, 0.04}}}};
  std::set<pid_t> given_;
  std::vector<pid_t> newly_given_;
  bool stopping_ = false;
  int64_t restarted_ns_ = now_ns();
  int64_t kv_recorded_ns_ = 0;
  std::optional<std::pair<KvUsage, int64_t>> latest_kv_;  // and its time, unless it was recorded

  int64_t cpu_ns_ = 0;
  std::thread thread_;
};

ResourceSampler::ResourceSampler(const std::filesystem::path& file, pid_t root, double effort)
    : sampler_(std::make_unique<Sampler>(file, root, effort)) {}

ResourceSampler::~ResourceSampler() = default;

void ResourceSampler::add(pid_t pid) {
  sampler_->add(pid);
}

void ResourceSampler::sample_now() {
  sampler_->sample_now();
}

void ResourceSampler::sample_shared_memory() {
  sampler_->sample_shared_memory();
}

void ResourceSampler::save_gpu_loads() {
  sampler_->save_gpu_loads();
}

bool ResourceSampler::record_kv_usage(std::string_view prometheus_page) {
  const std::optional<KvUsage> usage = parse_kv_usage(prometheus_page);
  if (usage) sampler_->record(*usage);
  return usage.has_value();
}

}  // namespace llmbench::harness
