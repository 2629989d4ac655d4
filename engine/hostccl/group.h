#pragma once

#include <functional>
#include <vector>

#include "engine/hostccl/error.h"
#include "engine/hostccl/transfer.h"

namespace llmbench::hostccl {

// A thread's open ncclGroupStart. Groups nest, and only the outermost end launches anything. A call
// outside any group is a group of one.
class Group {
 public:
  static Group& of_this_thread();

  void open() { ++depth_; }
  void close();

  void add(Transfer transfer);
  // A step that blocks until other ranks take it too. Those of one group run side by side, so that
  // one thread can create several ranks.
  void add(std::function<void()> setup);
  // An open group launches nothing after a failed call, and its end returns the same result.
  void fail(ncclResult_t result);

 private:
  void launch();

  int depth_ = 0;
  ncclResult_t failure_ = ncclSuccess;
  std::vector<Transfer> transfers_;
  std::vector<std::function<void()>> setups_;
};

}  // namespace llmbench::hostccl
