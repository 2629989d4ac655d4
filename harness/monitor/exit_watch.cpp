#include "harness/monitor/exit_watch.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <system_error>

#include "harness/monitor/background_thread.h"
#include "harness/monitor/cgroup.h"
#include "harness/probe/clocks.h"
#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"
#include "harness/run/launch.h"
#include "reports/model/files.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
using reports::ProcessExit;

constexpr int polling_period_ms = 2;
constexpr int counter_period_ms = 1000;

// The kernel's count of processes killed for want of memory. Each rise explains one death, so the
// ranks that a launcher kills in response are not taken for more of them.
class OomKills {
 public:
  explicit OomKills(fs::path file) : file_(std::move(file)), count_(read()) {}

  void refresh() {
    // The count rises at the kill, and a large process takes seconds more to end.
    constexpr int64_t longest_death_ns = 10'000'000'000;
    const int64_t now = now_ns();
    for (const int64_t count = read(); count_ < count; ++count_) unexplained_.push_back(now);
    std::erase_if(unexplained_, [&](int64_t seen) { return now - seen > longest_death_ns; });
  }

  bool claim_one() {
    refresh();
    if (unexplained_.empty()) return false;
    unexplained_.pop_front();
    return true;
  }

 private:
  int64_t read() const {
    return leading_number(value_of(reports::read_file(file_), "oom_kill ")).value_or(0);
  }

  fs::path file_;
  int64_t count_;
  std::deque<int64_t> unexplained_;
};

std::optional<int> status_of_zombie(pid_t pid) {
  if (!may_inspect(pid)) return std::nullopt;
  const std::optional<ProcessStatus> status = process_status(pid);
  if (!status || !status->has_ended()) return std::nullopt;
  return status->wait_status;
}

// PIDFD_GET_INFO, which is newer than the headers that we build with.
std::optional<int> status_of_reaped(int pidfd) {
  constexpr uint64_t exit_info = 1U << 3;
  struct Info {
    uint64_t mask = exit_info;
    uint64_t cgroup = 0;
    std::array<uint32_t, 11> ids{};
    int32_t wait_status = 0;
  } info;
  static_assert(sizeof info == 64);
  if (ioctl(pidfd, _IOWR(0xFF, 11, Info), &info) != 0 || (info.mask & exit_info) == 0) {
    return std::nullopt;
  }
  return info.wait_status;
}

}  // namespace

class ExitWatch::Watcher {
 public:
  Watcher(Callback on_exit, fs::path system_root)
      : on_exit_(std::move(on_exit)), system_root_(std::move(system_root)) {
    if (!listen_to(wake_.get(), 0)) {
      throw std::system_error(errno, std::generic_category(), "cannot watch for exits");
    }
  }

  ~Watcher() {
    stopping_ = true;
    eventfd_write(wake_.get(), 1);
    if (thread_.joinable()) thread_.join();
    for (const auto& [pid, process] : running_) close(process.pidfd);
  }

  void watch(pid_t pid) {
    const std::scoped_lock lock(mutex_);
    if (pid <= 0 || !known_.insert(pid).second) return;
    int pidfd = static_cast<int>(syscall(SYS_pidfd_open, pid, 0));
    if (pidfd >= 0 && !listen_to(pidfd, pid)) close(std::exchange(pidfd, -1));
    const fs::path counter = Cgroup(pid, system_root_).oom_counter();
    running_[pid] = {pidfd, &oom_kills_.try_emplace(counter, counter).first->second};
    if (!thread_.joinable()) thread_ = start_background_thread([this] { run(); });
    eventfd_write(wake_.get(), 1);
  }

  std::vector<ProcessExit> take_exits() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(exits_, {});
  }

 private:
  struct Watched {
    int pidfd;  // negative if it was refused, and the process is polled instead
    OomKills* oom_kills;
  };

  bool listen_to(int descriptor, pid_t pid) const {
    epoll_event event{.events = EPOLLIN, .data = {.fd = pid}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
  }

  // Unlike poll, epoll gives events in the order in which they came, however late it is asked.
  void run() {
    int timeout_ms = 0;
    while (!stopping_) {
      std::array<epoll_event, 64> events{};
      const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
      std::vector<ProcessExit> exits;
      std::unique_lock lock(mutex_);
      for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
        if (event.data.fd != 0) exits.push_back(read_exit(event.data.fd));
      }
      eventfd_t wakes = 0;
      eventfd_read(wake_.get(), &wakes);
      timeout_ms = poll_the_rest(exits) ? polling_period_ms : counter_period_ms;
      for (ProcessExit& exit : exits) retire(exit);
      refresh_counters();
      lock.unlock();
      publish(exits);
    }
  }

  // Whether any process needs polling.
  bool poll_the_rest(std::vector<ProcessExit>& exits) const {
    bool any = false;
    for (const auto& [pid, process] : running_) {
      if (process.pidfd >= 0) continue;
      any = true;
      if (!is_alive(pid)) exits.push_back(read_exit(pid));
    }
    return any;
  }

  ProcessExit read_exit(pid_t pid) const {
    std::optional<int> status = status_of_zombie(pid);
    if (!status) status = status_of_reaped(running_.at(pid).pidfd);
    return status ? make_exit(pid, *status) : ProcessExit{pid, now_ns()};
  }

  void retire(ProcessExit& exit) {
    const Watched process = running_.extract(exit.pid).mapped();
    exit.out_of_memory = exit.signal == SIGKILL && process.oom_kills->claim_one();
    // Closing alone would leave it in the set while a forked child has a copy.
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, process.pidfd, nullptr);
    close(process.pidfd);
  }

  void refresh_counters() {
    if (now_ns() - refreshed_ns_ < int64_t{counter_period_ms} * 1'000'000) return;
    refreshed_ns_ = now_ns();
    for (auto& [file, kills] : oom_kills_) kills.refresh();
  }

  void publish(const std::vector<ProcessExit>& exits) {
    for (const ProcessExit& exit : exits) {
      if (on_exit_) on_exit_(exit);
    }
    const std::scoped_lock lock(mutex_);
    exits_.insert(exits_.end(), exits.begin(), exits.end());
  }

  const Callback on_exit_;
  const fs::path system_root_;
  const OwnedFd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  const OwnedFd wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> stopping_ = false;
  std::thread thread_;

  std::mutex mutex_;
  std::set<pid_t> known_;
  std::map<pid_t, Watched> running_;
  std::map<fs::path, OomKills> oom_kills_;
  int64_t refreshed_ns_ = 0;
  std::vector<ProcessExit> exits_;
};

ExitWatch::ExitWatch(Callback on_exit, fs::path system_root)
    : watcher_(std::make_unique<Watcher>(std::move(on_exit), std::move(system_root))) {}

ExitWatch::~ExitWatch() = default;

void ExitWatch::watch(pid_t pid) {
  watcher_->watch(pid);
}

std::vector<ProcessExit> ExitWatch::take_exits() {
  return watcher_->take_exits();
}

}  // namespace llmbench::harness
