#pragma once

#include <cstdint>
#include <string>

namespace llmbench::harness {

// What a run is doing now, on stderr. A terminal gets one line that is rewritten in place; a pipe
// gets a plain line at each new phase, and every few seconds within one.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine() { clear(); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void show(const std::string& phase, const std::string& detail);
  void clear();

 private:
  bool on_terminal_;
  std::string phase_;
  int64_t printed_ns_ = 0;
};

}  // namespace llmbench::harness
