// Streams and graphs for the model of NCCL. No data moves.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/abi/nccl.h"

namespace llmbench::test::model {

using Job = std::function<void()>;

// All that threads share changes through the first, and is waited for with the second.
void change(const Job& job);
void await(const std::function<bool()>& condition);

// A thread that does its jobs in order, for as long as the process lives.
class Queue {
 public:
  Queue();
  void push(Job job);
  void drain() { await_fewer_than(1); }
  void await_fewer_than(size_t jobs);
  bool is_busy();

 private:
  std::deque<Job> jobs_;
};

struct Graph {
  std::vector<Job> callbacks;
  std::vector<Job> kernels;
};

struct Stream {
  // A kernel that must follow a callback on the host, which need not wait for earlier kernels.
  void run_after_callback(const Job& callback, const Job& kernel);
  void run(const Job& kernel);
  // Its callbacks all run when the device reaches it.
  void launch(const Graph& graph);

  Queue device;
  Queue host;
  Graph* capturing = nullptr;
};

inline Stream& stream_of(cudaStream_t stream) {
  return *reinterpret_cast<Stream*>(stream);
}

}  // namespace llmbench::test::model
