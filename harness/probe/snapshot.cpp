#include "harness/probe/snapshot.h"

#include <sys/utsname.h>

#include <algorithm>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <set>
#include <thread>

#include "harness/probe/inspector.h"
#include "harness/probe/ras.h"
#include "harness/probe/snapshot_board.h"
#include "harness/probe/snapshot_gaps.h"

namespace llmbench::harness {
namespace {

using Clock = std::chrono::steady_clock;
using reports::ProcessSnapshot;
using reports::Snapshot;
using reports::ThreadSnapshot;

// The lines of the C library and the interpreter say nothing of the job, and are slow to unpack.
bool deserves_lines(const Site& site) {
  const std::string_view name = reports::file_name(site.module->path);
  return !reports::is_c_library(name) && !name.starts_with("python") &&
         !name.starts_with("libpython");
}

// Takes both looks, doing first what is most needed.
class Survey {
 public:
  Survey(std::span<const pid_t> pids, Clock::duration interval, Deadline deadline)
      : interval_(interval), deadline_(deadline) {
    std::set<pid_t> seen;
    for (const pid_t pid : pids) {
      if (seen.insert(pid).second) targets_.emplace_back().pid = pid;
    }
    utsname system{};
    uname(&system);
    snapshot_.host = system.nodename;
    gaps_.unfinished.insert(pids.begin(), pids.end());
    post();
  }

  void run() {
    const auto start = Clock::now();
    count(&Target::first);
    summarize(&Target::first, start);
    const Deadline second_look = std::max(start + interval_, Clock::now() + interval_ / 2);
    look_first(second_look);
    std::this_thread::sleep_until(second_look);
    count(&Target::second);
    summarize(&Target::second, start);
    // Some time is kept for pipes' holders and for names.
    look_again(deadline_ - (deadline_ - Clock::now()) / 4);
    add_pipe_holders(snapshot_);
    post();
    name_frames();
  }

  SnapshotBoard& board() { return board_; }

 private:
  struct Target {
    pid_t pid = 0;
    Counters first, second;
    ThreadViews first_views;
    std::optional<Inspector> inspector;
    size_t threads_unseen = 0;
  };

  // The main thread, those that run, and Python's come before the pools of idle threads.
  enum class Tier { foremost, others };

  static std::vector<pid_t> threads_in(Tier tier, const Target& target, const Counters& counters) {
    std::vector<pid_t> tids;
    for (const auto& [tid, thread] : counters.threads) {
      const bool is_foremost =
          tid == target.pid || thread.status.state == 'R' || target.inspector->runs_python(tid);
      if (thread.status.state != 'Z' && is_foremost == (tier == Tier::foremost))
        tids.push_back(tid);
    }
    return tids;
  }

  void count(Counters Target::* look) {
    targets_.remove_if([&](Target& target) {
      auto counters = read_counters(target.pid);
      if (counters)
        target.*look = std::move(*counters);
      else
        gaps_.gone.insert(target.pid);
      return !counters;
    });
  }

  void summarize(Counters Target::* look, Clock::time_point start) {
    snapshot_.processes.clear();
    gaps_.unfinished.clear();
    for (const Target& target : targets_) {
      snapshot_.processes.push_back(activity_between(target.first, target.*look));
      gaps_.unfinished.insert(target.pid);
    }
    const auto time = targets_.empty() ? Clock::now() : (targets_.front().*look).time;
    snapshot_.time_ns = std::chrono::nanoseconds(time.time_since_epoch()).count();
    snapshot_.interval_ns = std::chrono::nanoseconds(time - start).count();
    post();
  }

  void look_first(Deadline deadline) {
    for (const Tier tier : {Tier::foremost, Tier::others}) {
      for (Target& target : targets_) {
        if (has_passed(deadline)) return;
        if (!target.inspector) target.inspector.emplace(target.first, modules_, deadline);
        target.first_views.merge(
            target.inspector->view(threads_in(tier, target, target.first), deadline));
      }
    }
    // Symbol tables are indexed while there is nothing else to do.
    for (const Target& target : targets_) {
      for (const auto& [tid, view] : target.first_views) {
        for (const Site& site : view.native) {
          if (has_passed(deadline)) return;
          name_function(site);
        }
      }
    }
  }

  void look_again(Deadline deadline) {
    for (const Tier tier : {Tier::foremost, Tier::others}) {
      auto process = snapshot_.processes.begin();
      for (Target& target : targets_) {
        if (tier == Tier::foremost) introduce(target, *process, deadline);
        look_at_threads(target, *process++, threads_in(tier, target, target.second), deadline);
        if (tier == Tier::others && target.threads_unseen == 0) gaps_.unfinished.erase(target.pid);
        if (tier == Tier::foremost) post();
      }
    }
    post();
  }

  void introduce(Target& target, ProcessSnapshot& process, Deadline deadline) {
    const pid_t living = target.second.living_thread();
    if (std::string name = process_name(living); !name.empty()) process.name = std::move(name);
    process.rank = process_rank(living);
    const Inspector& inspector = target.inspector.emplace(target.second, modules_, deadline);
    if (inspector.has_unknown_python()) gaps_.unknown_python.insert(target.pid);
    if (inspector.memory().was_refused() && !target.second.status.has_ended())
      gaps_.untraceable.insert(target.pid);
  }

  void look_at_threads(Target& target, ProcessSnapshot& process, const std::vector<pid_t>& tids,
                       Deadline deadline) {
    Inspector& inspector = *target.inspector;
    target.threads_unseen += tids.size();
    ThreadViews views;
    std::vector<pid_t> changed;
    for (const ThreadSnapshot& thread : process.threads) {
      if (!std::ranges::binary_search(tids, thread.tid)) continue;
      const auto before = target.first_views.find(thread.tid);
      if (!thread.woke && before != target.first_views.end() && before->second.entry)
        views.insert(*before);
      else
        changed.push_back(thread.tid);
    }
    views.merge(inspector.view(changed, deadline));
    if (inspector.halting_was_refused()) gaps_.unhaltable.insert(target.pid);

    for (ThreadSnapshot& thread : process.threads) {
      if (!views.contains(thread.tid) || has_passed(deadline_)) continue;
      --target.threads_unseen;
      const ThreadView& view = views[thread.tid];
      if (view.entry)
        thread.call =
            describe_call(target.pid, thread.tid, *view.entry, inspector.memory(), descriptors_);
      else if (view.native.empty() && thread.state != 'R')
        thread.call = infer_call(target.pid, thread.tid, descriptors_);
      thread.python = view.python;
      thread.moved = view.differs_from(target.first_views[thread.tid]);
      native_[thread.tid] = view.native;
      if (view.halt_was_late) gaps_.late.insert(target.pid);
      for (const Site& site : view.native) add_site(site);
    }
  }

  void add_site(const Site& site) {
    if (!listed_.insert(site).second) return;
    sites_.push_back(site);
    if (!site.module->file.is_readable() && site.module->path.starts_with('/'))
      gaps_.unreadable_modules.insert(site.module->path);
  }

  void name_function(const Site& site) {
    if (!named_.insert(site).second) return;
    board_.post_name(
        site, {{{site.module->file.function_at(site.instruction())}}, !deserves_lines(site)});
  }

  void name_frames() {
    for (const Site& site : sites_) {
      if (has_passed(deadline_)) return;
      name_function(site);
    }
    for (const Site& site : sites_) {
      if (has_passed(deadline_)) return;
      if (deserves_lines(site))
        board_.post_name(site, {site.module->file.frames_at(site.instruction()), true});
    }
  }

  void post() {
    snapshot_.missing = gaps_.sentences();
    board_.post(snapshot_, native_);
  }

  Clock::duration interval_;
  Deadline deadline_;
  Modules modules_;
  DescriptorReader descriptors_;
  std::list<Target> targets_;  // in the order of the snapshot's processes
  Snapshot snapshot_;
  SnapshotBoard::NativeStacks native_;
  std::vector<Site> sites_;  // the foremost threads' first
  std::set<Site> listed_, named_;
  SnapshotGaps gaps_;
  SnapshotBoard board_;
};

// Work on another thread, which is left to finish by itself if it is not done when this goes.
template <typename Result>
class Errand {
 public:
  explicit Errand(std::function<Result()> work) {
    std::packaged_task<Result()> task(std::move(work));
    result_ = task.get_future();
    thread_ = std::thread(std::move(task));
  }
  ~Errand() {
    if (thread_.joinable()) thread_.detach();
  }

  bool finishes_by(Deadline deadline) {
    if (result_.wait_until(deadline) != std::future_status::ready) return false;
    thread_.join();
    return true;
  }
  Result result() { return result_.get(); }

 private:
  std::future<Result> result_;
  std::thread thread_;
};

}  // namespace

Snapshot take_snapshot(std::span<const pid_t> pids, const SnapshotOptions& options) {
  const Deadline deadline = Clock::now() + options.budget;
  const Deadline wind_up = deadline - options.budget / 20;
  const auto survey =
      std::make_shared<Survey>(pids, std::min(options.interval, options.budget / 2), wind_up);
  Errand<void> looking([survey] { survey->run(); });
  Errand<RasAnswer> asking(
      [job = std::vector(pids.begin(), pids.end()), wind_up] { return ask_ras(job, wind_up); });

  if (looking.finishes_by(deadline)) looking.result();
  Snapshot snapshot = survey->board().read();
  if (asking.finishes_by(deadline)) {
    RasAnswer answer = asking.result();
    snapshot.ras_status = std::move(answer.status);
    if (!answer.problem.empty()) snapshot.missing.push_back(std::move(answer.problem));
  }
  return snapshot;
}

}  // namespace llmbench::harness
