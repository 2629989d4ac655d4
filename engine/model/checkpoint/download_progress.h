#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace llmbench::engine {

// Reports one download on stderr: as a bar on a terminal, and otherwise as occasional lines.
class DownloadProgress {
 public:
  DownloadProgress(std::string name, uint64_t total_bytes);
  ~DownloadProgress();
  DownloadProgress(const DownloadProgress&) = delete;
  DownloadProgress& operator=(const DownloadProgress&) = delete;

  void update(uint64_t done_bytes);

 private:
  void show(uint64_t done_bytes);

  std::string name_;
  uint64_t total_bytes_;
  bool on_terminal_;
  std::chrono::steady_clock::time_point shown_at_;
};

}  // namespace llmbench::engine
