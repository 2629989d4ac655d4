#include "engine/hostccl/stream.h"

#include <pthread.h>

namespace llmbench::hostccl {
namespace {

constexpr size_t queue_limit = 4096;

}  // namespace

Stream::Stream() : thread_([this] { run(); }) {}

Stream::~Stream() {
  {
    std::lock_guard lock(mutex_);
    closing_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

Stream& Stream::from_handle(cudaStream_t handle) {
  if (handle != nullptr) return *reinterpret_cast<Stream*>(handle);
  // Never destroyed: a process must be able to exit with a collective stuck on it.
  static auto* const shared = new Stream;
  return *shared;
}

void Stream::launch(Function function, void* argument) {
  {
    std::unique_lock lock(mutex_);
    made_progress_.wait(lock, [&] { return queue_.size() < queue_limit; });
    queue_.push_back({function, argument});
    ++launched_;
  }
  has_work_.notify_one();
}

void Stream::synchronize() {
  std::unique_lock lock(mutex_);
  made_progress_.wait(lock, [&, target = launched_] { return finished_ >= target; });
}

bool Stream::idle() {
  std::lock_guard lock(mutex_);
  return finished_ == launched_;
}

void Stream::run() {
  pthread_setname_np(pthread_self(), "hostccl-stream");
  std::vector<Task> batch;
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    batch.swap(queue_);
    lock.unlock();
    if (batch.size() == queue_limit) made_progress_.notify_all();
    for (const Task& task : batch) task.function(task.argument);
    lock.lock();
    finished_ += batch.size();
    batch.clear();
    made_progress_.notify_all();
  }
}

}  // namespace llmbench::hostccl
