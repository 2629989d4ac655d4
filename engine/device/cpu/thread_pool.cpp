#include "engine/device/cpu/thread_pool.h"

#include <pthread.h>

#include <chrono>
#include <stdexcept>
#include <system_error>

#include <fmt/core.h>

namespace llmbench::engine::cpu {
namespace {

// Longer than the gap between two steps of a busy engine.
constexpr std::chrono::microseconds polling_time{500};

// False if the time ran out. It offers its core to others, such as the server's own threads.
template <typename Ready>
bool poll(const Ready& ready) {
  const auto give_up = std::chrono::steady_clock::now() + polling_time;
  while (!ready()) {
    if (std::chrono::steady_clock::now() > give_up) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      threads_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    throw std::runtime_error(fmt::format("cannot start {} threads: {}", threads, error.what()));
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    ++jobs_;
  }
  has_job_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::share(int items, const void* body, Call call) {
  body_ = body;
  call_ = call;
  unfinished_.store(items, std::memory_order_relaxed);
  const auto start_of = [&](int thread) { return static_cast<uint64_t>(items) * thread / size(); };
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].end_and_next.store(start_of(thread + 1) << 32 | start_of(thread),
                                       std::memory_order_release);
  }
  ++jobs_;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    has_job_.notify_all();
  }
  take_items(0);
  while (unfinished_.load(std::memory_order_acquire) > 0) std::this_thread::yield();
}

void ThreadPool::take_items(int thread) {
  int finished = 0;
  for (int turn = 0; turn < size(); ++turn) {
    Share& share = shares_[(thread + turn) % size()];
    while (true) {
      const uint64_t claim = share.end_and_next.fetch_add(1, std::memory_order_acquire);
      const auto item = static_cast<uint32_t>(claim);
      if (item >= claim >> 32) break;
      call_(body_, static_cast<int>(item), thread);
      ++finished;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::serve(int thread) {
  pthread_setname_np(pthread_self(), "engine-compute");
  for (uint64_t seen = 0; !stopping_; take_items(thread)) {
    const auto has_job = [&] { return jobs_ != seen; };
    if (!poll(has_job)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      has_job_.wait(lock, has_job);
      --sleepers_;
    }
    seen = jobs_;
  }
}

}  // namespace llmbench::engine::cpu
