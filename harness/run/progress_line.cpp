#include "harness/run/progress_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "harness/load/event_loop.h"

namespace llmbench::harness {
namespace {

constexpr int64_t plain_interval_ns = 5'000'000'000;
constexpr const char* erase_line = "\r\x1b[K";

// A line that wrapped could not be erased.
size_t usable_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressLine::ProgressLine() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressLine::show(const std::string& phase, const std::string& detail) {
  const std::string line = phase + ": " + detail;
  if (on_terminal_) {
    std::fputs((erase_line + line.substr(0, usable_width())).c_str(), stderr);
  } else if (phase != phase_ || now_ns() - printed_ns_ > plain_interval_ns) {
    std::fputs((line + '\n').c_str(), stderr);
    printed_ns_ = now_ns();
  }
  phase_ = phase;
}

void ProgressLine::clear() {
  if (on_terminal_ && !phase_.empty()) std::fputs(erase_line, stderr);
  phase_.clear();
}

}  // namespace llmbench::harness
