#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/abi/nccl.h"

namespace llmbench::hostccl {

// An ordered queue of work and the thread that runs it.
class Stream {
 public:
  using Function = void (*)(void*);

  Stream();
  ~Stream();

  static Stream& from_handle(cudaStream_t handle);
  cudaStream_t handle() { return reinterpret_cast<cudaStream_t>(this); }

  // Returns at once unless the queue is full, which holds the host back as a GPU's queue does.
  void launch(Function function, void* argument);
  void synchronize();
  bool idle();

 private:
  struct Task {
    Function function;
    void* argument;
  };

  void run();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable made_progress_;
  std::vector<Task> queue_;
  uint64_t launched_ = 0;
  uint64_t finished_ = 0;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace llmbench::hostccl
