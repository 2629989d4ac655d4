// Reading /proc, where any file may vanish or be refused: either gives an empty answer.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace llmbench::harness {

using Deadline = std::chrono::steady_clock::time_point;

inline bool has_passed(Deadline deadline) {
  return std::chrono::steady_clock::now() >= deadline;
}

class OwnedFd {
 public:
  explicit OwnedFd(int fd) : fd_(fd) {}
  ~OwnedFd() {
    if (fd_ >= 0) close(fd_);
  }
  OwnedFd(const OwnedFd&) = delete;
  OwnedFd& operator=(const OwnedFd&) = delete;

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// "/proc/PID/NAME", and "/proc/PID/FOLDER/NUMBER"
std::string proc_path(pid_t pid, std::string_view name);
std::string proc_path(pid_t pid, std::string_view folder, int number);

std::string read_proc(pid_t pid, std::string_view name);
std::string read_proc(pid_t pid, pid_t tid, std::string_view name);
std::string read_link(const std::string& path);

// The processes, threads or descriptors that a folder lists, in ascending order.
std::vector<int> numbered_entries(const std::string& folder);

// Without empty pieces. They point into `text`.
std::vector<std::string_view> split_at(std::string_view text,
                                       std::string_view separators = " \t\n");

// The rest of the line that starts with `key`, such as "RssAnon:".
std::string_view value_of(std::string_view text, std::string_view key);

// The number that `text` starts with, after any blanks.
template <typename Number = int64_t>
std::optional<Number> leading_number(std::string_view text, int base = 10) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  Number number{};
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

// As the process was started with it.
std::optional<std::string> environment_variable(pid_t pid, std::string_view name);

}  // namespace llmbench::harness
