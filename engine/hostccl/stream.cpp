#include "engine/hostccl/stream.h"

#include <pthread.h>
#include <unistd.h>

namespace llmbench::hostccl {
namespace {

constexpr size_t queue_limit = 4096;

// Let go rather than destroyed if it is busy, since a thread must be able to exit with a collective
// stuck on it, or if it came through a fork, which left its thread behind.
class DefaultStream {
 public:
  ~DefaultStream() {
    if (owner_ == getpid() && stream_->idle()) delete stream_;
  }

  Stream& get() {
    if (owner_ != getpid()) stream_ = new Stream;
    owner_ = getpid();
    return *stream_;
  }

 private:
  Stream* stream_ = nullptr;
  pid_t owner_ = 0;
};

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
  thread_local DefaultStream of_this_thread;
  return of_this_thread.get();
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
