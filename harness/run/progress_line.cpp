#include "harness/run/progress_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include <fmt/format.h>

#include "harness/monitor/background_thread.h"
#include "harness/probe/clocks.h"
#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

constexpr int64_t plain_interval_ns = 5'000'000'000;
constexpr size_t most_lines_waiting = 64;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string locale = yaml::to_lower(variable(name));
    if (!locale.empty())
      return locale.find("utf-8") != std::string::npos || locale.find("utf8") != std::string::npos;
  }
  return false;
}

// The screen then belongs to the shell, or to another program.
bool is_in_the_background() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

// The cursor rests at the block's start. So the block can be erased however a resize has rewrapped
// it, and another writer's message takes its place and is not erased with it.
std::string frame_of(const Progress& progress, Screen screen) {
  if (is_in_the_background()) return "";
  if (progress.phase.empty()) return "\r\x1b[J";
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  if (size.ws_col > 0) screen.columns = size.ws_col;
  if (size.ws_row > 0) screen.rows = size.ws_row;
  const std::vector<std::string> lines = draw_block(progress, screen);
  const std::string back_up = lines.size() > 1 ? fmt::format("\x1b[{}A", lines.size() - 1) : "";
  // Wrapping is off meanwhile, since terminals disagree on the width of some characters.
  return fmt::format("\r\x1b[?7l{}\x1b[J\x1b[?7h\r{}", fmt::join(lines, "\x1b[K\r\n"), back_up);
}

}  // namespace

ProgressLine::ProgressLine(bool is_quiet)
    : is_quiet_(is_quiet),
      redraws_(isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb"),
      abilities_{.has_colour = variable("NO_COLOR").empty(), .has_unicode = locale_is_utf8()} {}

ProgressLine::~ProgressLine() {
  if (!thread_.joinable()) return;
  clear();
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void ProgressLine::show(Progress progress) {
  if (is_quiet_) return;
  if (!redraws_ && progress.phase == phase_ && now_ns() - shown_ns_ < plain_interval_ns) return;
  phase_ = progress.phase;
  shown_ns_ = now_ns();
  if (!thread_.joinable()) thread_ = start_background_thread([this] { write_until_stopped(); });
  {
    const std::scoped_lock lock(mutex_);
    if (waiting_.size() >= (redraws_ ? 1 : most_lines_waiting)) waiting_.pop_front();
    waiting_.push_back(std::move(progress));
  }
  changed_.notify_all();
}

void ProgressLine::clear() {
  if (phase_.empty()) return;
  if (redraws_) show(Progress{});
  phase_.clear();
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::seconds(1),
                    [this] { return waiting_.empty() && !is_writing_; });
}

void ProgressLine::write_until_stopped() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const Progress progress = std::move(waiting_.front());
    waiting_.pop_front();
    is_writing_ = true;
    lock.unlock();
    const std::string bytes =
        redraws_ ? frame_of(progress, abilities_) : draw_plain_line(progress) + '\n';
    // Not through stdio, whose lock would make other threads wait too.
    for (std::string_view rest = bytes; !rest.empty();) {
      const ssize_t written = write(STDERR_FILENO, rest.data(), rest.size());
      rest.remove_prefix(written > 0 ? written : rest.size());
    }
    lock.lock();
    is_writing_ = false;
    changed_.notify_all();
  }
}

}  // namespace llmbench::harness
