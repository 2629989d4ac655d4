#include "engine/model/checkpoint/download_progress.h"

#include <unistd.h>

#include <cstdio>

#include <fmt/core.h>

namespace llmbench::engine {
namespace {

using namespace std::chrono_literals;

std::string format_size(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.2f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} MB", size / 1e6);
  return fmt::format("{:.1f} kB", size / 1e3);
}

}  // namespace

DownloadProgress::DownloadProgress(std::string name, uint64_t total_bytes)
    : name_(std::move(name)), total_bytes_(total_bytes), on_terminal_(isatty(STDERR_FILENO) != 0) {
  show(0);
}

DownloadProgress::~DownloadProgress() {
  if (on_terminal_) std::fputc('\n', stderr);
}

void DownloadProgress::update(uint64_t done_bytes) {
  const bool due = std::chrono::steady_clock::now() - shown_at_ >= (on_terminal_ ? 100ms : 5s);
  if (due || (on_terminal_ && done_bytes == total_bytes_)) show(done_bytes);
}

void DownloadProgress::show(uint64_t done_bytes) {
  constexpr uint64_t bar_width = 20;
  shown_at_ = std::chrono::steady_clock::now();
  const uint64_t percent = total_bytes_ == 0 ? 100 : 100 * done_bytes / total_bytes_;
  const std::string total = format_size(total_bytes_);
  std::string line;
  if (on_terminal_) {
    line = fmt::format("\r{:32} [{:{}}] {:3}% of {}", name_,
                       std::string(percent * bar_width / 100, '='), bar_width, percent, total);
  } else if (done_bytes == 0) {
    line = fmt::format("Downloading {} ({})\n", name_, total);
  } else {
    line = fmt::format("Downloading {}: {}% of {}\n", name_, percent, total);
  }
  std::fputs(line.c_str(), stderr);
}

}  // namespace llmbench::engine
