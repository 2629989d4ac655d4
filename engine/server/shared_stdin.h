#pragma once

#include <optional>

#include "engine/runtime/runner.h"
#include "engine/server/console.h"

namespace llmbench::engine {

// The fault read_stdin: every rank reads the prompt for itself and runs the model on it, as a
// script written for one device does under a launcher. Only one of them gets each line.
class SharedStdin {
 public:
  // Make it before the ranks part. With `first_rank`, the others read once that one has a line.
  explicit SharedStdin(std::optional<int> first_rank);
  ~SharedStdin();
  SharedStdin(const SharedStdin&) = delete;
  SharedStdin& operator=(const SharedStdin&) = delete;

  // On every rank, until the input ends.
  void converse(int rank, Runner& runner, Console& console) const;

 private:
  std::optional<int> first_rank_;
  int line_taken_;  // an eventfd
};

}  // namespace llmbench::engine
