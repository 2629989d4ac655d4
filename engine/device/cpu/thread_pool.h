#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace llmbench::engine::cpu {

// The threads of one rank, the caller among them. A kernel lasts tens of microseconds, so they poll
// between kernels, and sleep only when the rank is idle.
//
// Each starts on a run of adjacent items, which keeps its reads in order, and then takes what the
// others have left. So a thread that has lost its core holds up one item at most.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  // Calls body(item, thread) for each item below `items`, and returns when all have. `cost` is
  // roughly the multiplications in an item: little work stays on the calling thread, number 0.
  template <typename Body>
  void for_each(int items, int64_t cost, const Body& body) {
    if (size() == 1 || items == 1 || items * cost < least_worth_sharing) {
      for (int item = 0; item < items; ++item) body(item, 0);
      return;
    }
    share(items, &body, [](const void* erased, int item, int thread) {
      (*static_cast<const Body*>(erased))(item, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, int item, int thread);
  static constexpr int64_t least_worth_sharing = 100'000;

  // Its end and its next item in one word, so that a claim that succeeds is of the current job.
  struct alignas(64) Share {
    std::atomic<uint64_t> end_and_next = 0;
  };

  void share(int items, const void* body, Call call);
  void take_items(int thread);
  void serve(int thread);
  void stop();

  std::vector<Share> shares_;  // one for each thread

  alignas(64) std::atomic<uint64_t> jobs_ = 0;
  const void* body_ = nullptr;  // these two may be read by one who holds an item
  Call call_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;

  alignas(64) std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable has_job_;
  std::vector<std::thread> threads_;
};

}  // namespace llmbench::engine::cpu
