#include "harness/monitor/gpu_sampler.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include <fmt/core.h>

#include "harness/monitor/background_thread.h"
#include "harness/monitor/gpu_users.h"
#include "harness/monitor/nvml.h"
#include "harness/monitor/pace.h"
#include "harness/probe/clocks.h"

namespace llmbench::harness {
namespace {

constexpr int64_t millisecond = 1'000'000;
constexpr int64_t load_period_ns = 250 * millisecond;  // NVML's own is a sixth of a second or more
constexpr size_t recent_load_count = 40;
constexpr int64_t patience_ns = 250 * millisecond;
constexpr int64_t silence_ns = 5000 * millisecond;

}  // namespace

class GpuSampler::Worker {
 public:
  explicit Worker(reports::ResourceLog& log) : log_(&log) {
    memory_pace_.restart(started_ns_);
    memory_pace_.hurry();
  }

  void run() {
    std::unique_lock lock(mutex_);
    try {
      Nvml nvml = unlocked(lock, [] { return Nvml(); });
      has_started_ = true;
      watched_.resize(nvml.gpus().size());
      for (int64_t load_due_ns = 0; log_ != nullptr && !watched_.empty();) {
        if (memory_pace_.due_ns() <= now_ns()) {
          read_memory(lock, nvml);
        } else if (load_due_ns <= now_ns()) {
          load_due_ns = now_ns() + load_period_ns;
          read_loads(lock, nvml);
        } else {
          const int64_t due_ns = std::min(memory_pace_.due_ns(), load_due_ns);
          changed_.wait_for(lock, std::chrono::nanoseconds(due_ns - now_ns()));
        }
      }
    } catch (const std::exception& error) {
      if (!lock) lock.lock();
      complain(fmt::format("The GPUs were not sampled, because NVML failed: {}.", error.what()));
    }
    has_ended_ = true;
    changed_.notify_all();
  }

  // False if the thread has not ended.
  bool stop() {
    std::unique_lock lock(mutex_);
    check_silence();
    log_ = nullptr;
    changed_.notify_all();
    return await(lock, [&] { return false; });
  }

  void set_processes(std::vector<pid_t> pids) {
    const std::scoped_lock lock(mutex_);
    pids_ = std::move(pids);
    check_silence();
  }

  void sample_now() {
    std::unique_lock lock(mutex_);
    const int64_t asked_ns = asked_ns_ = started_ns_ = now_ns();
    memory_pace_.restart(asked_ns);
    memory_pace_.hurry();
    changed_.notify_all();
    await(lock, [&] { return memory_read_ns_ >= asked_ns; });
  }

  void save_recent_loads() {
    const std::scoped_lock lock(mutex_);
    check_silence();
    for (Watched& gpu : watched_) {
      for (const reports::GpuLoad& load : std::exchange(gpu.unsaved, {}))
        log_->add(gpu.index, load);
    }
  }

 private:
  struct Watched {
    int index = 0;
    GpuUsers users;
    bool is_used = false;  // by the job
    std::deque<reports::GpuLoad> unsaved;
    int64_t saved_ns = 0;
  };

  template <typename Work>
  std::invoke_result_t<Work> unlocked(std::unique_lock<std::mutex>& lock, Work work) {
    away_since_ns_ = now_ns();
    lock.unlock();
    auto result = work();
    lock.lock();
    away_since_ns_.reset();
    return result;
  }

  // Nobody waits for a call that is overdue already.
  bool await(std::unique_lock<std::mutex>& lock, const auto& is_done) {
    const int64_t wait_ns = away_since_ns_.value_or(now_ns()) + patience_ns - now_ns();
    return changed_.wait_for(lock, std::chrono::nanoseconds(wait_ns),
                             [&] { return has_ended_ || is_done(); });
  }

  void complain(const std::string& problem) {
    if (log_ != nullptr) log_->add_gpu_problem(problem);
  }

  // Starting can take seconds for each GPU.
  void check_silence() {
    const int64_t longest_ns = has_started_ ? silence_ns : 12 * silence_ns;
    if (!has_ended_ && away_since_ns_ && now_ns() - *away_since_ns_ > longest_ns) {
      complain(
          "NVML stopped answering, as it may when a GPU has fallen off the bus. Look for an Xid in "
          "`dmesg`.");
    }
  }

  void read_memory(std::unique_lock<std::mutex>& lock, Nvml& nvml) {
    const int64_t began_ns = now_ns();
    const std::vector<pid_t> job = pids_;
    for (size_t at = 0; at < watched_.size(); ++at) {
      Nvml::Gpu& gpu = nvml.gpus()[at];
      Watched& watched = watched_[at];
      uint64_t free_bytes = 0;
      const auto shares = unlocked(lock, [&] {
        const std::optional<GpuMemory> memory = nvml.memory(gpu);
        free_bytes = memory ? memory->free_bytes : 0;
        return memory ? watched.users.divide(gpu, *memory, job) : std::vector<GpuUsers::Share>();
      });
      if (log_ == nullptr) return;
      if (gpu.is_lost)
        complain(fmt::format("NVML says that GPU {} has fallen off the bus.", gpu.index));
      watched.index = gpu.index;
      watched.is_used = !shares.empty();
      if (watched.is_used) log_->add(watched.users.description());
      for (const auto& [pid, bytes] : shares) {
        log_->add(static_cast<uint64_t>(gpu.index) << 32 | pid.value_or(0),
                  {.resource = reports::Resource::gpu_memory,
                   .pid = pid,
                   .gpu = gpu.index,
                   .limit = static_cast<double>(bytes + free_bytes)},
                  {now_ns(), static_cast<double>(bytes)});
      }
    }
    // By the time that it took, and not the CPU's: it holds locks in the driver that the job needs.
    memory_pace_.measured(now_ns(), now_ns() - began_ns);
    if (asked_ns_ > began_ns) memory_pace_.hurry();
    memory_read_ns_ = began_ns;
    changed_.notify_all();
  }

  void read_loads(std::unique_lock<std::mutex>& lock, Nvml& nvml) {
    for (size_t at = 0; at < watched_.size(); ++at) {
      Watched& watched = watched_[at];
      if (!watched.is_used) continue;
      const auto load = unlocked(lock, [&] { return nvml.load(nvml.gpus()[at]); });
      if (log_ == nullptr) return;
      if (!load) continue;
      if (load->time_ns - watched.saved_ns >= Pace::period_at(load->time_ns - started_ns_)) {
        watched.saved_ns = load->time_ns;
        log_->add(watched.index, *load);
      } else {
        watched.unsaved.push_back(*load);
        if (watched.unsaved.size() > recent_load_count) watched.unsaved.pop_front();
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  reports::ResourceLog* log_;  // null once the owner has gone
  std::vector<pid_t> pids_;
  std::vector<Watched> watched_;  // in the order of Nvml::gpus
  Pace memory_pace_{20 * millisecond, 0.01, 0.05};
  int64_t started_ns_ = now_ns();
  int64_t asked_ns_ = 0;
  int64_t memory_read_ns_ = 0;
  std::optional<int64_t> away_since_ns_;  // in NVML
  bool has_started_ = false;
  bool has_ended_ = false;
};

GpuSampler::GpuSampler(reports::ResourceLog& log)
    : worker_(std::make_shared<Worker>(log)),
      thread_(start_background_thread([worker = worker_] { worker->run(); })) {}

GpuSampler::~GpuSampler() {
  if (worker_->stop()) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

void GpuSampler::set_processes(std::vector<pid_t> pids) {
  worker_->set_processes(std::move(pids));
}

void GpuSampler::sample_now() {
  worker_->sample_now();
}

void GpuSampler::save_recent_loads() {
  worker_->save_recent_loads();
}

}  // namespace llmbench::harness
