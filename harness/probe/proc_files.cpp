#include "harness/probe/proc_files.h"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <climits>

#include <fmt/format.h>

#include "reports/model/files.h"

namespace llmbench::harness {

std::string proc_path(pid_t pid, std::string_view name) {
  return fmt::format("/proc/{}/{}", pid, name);
}

std::string proc_path(pid_t pid, std::string_view folder, int number) {
  return fmt::format("/proc/{}/{}/{}", pid, folder, number);
}

std::string read_proc(pid_t pid, std::string_view name) {
  return reports::read_file(proc_path(pid, name));
}

std::string read_proc(pid_t pid, pid_t tid, std::string_view name) {
  return read_proc(pid, fmt::format("task/{}/{}", tid, name));
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::vector<int> numbered_entries(const std::string& folder) {
  std::vector<int> numbers;
  if (DIR* listing = opendir(folder.c_str())) {
    while (const dirent* entry = readdir(listing)) {
      if (const auto number = leading_number<int>(entry->d_name)) numbers.push_back(*number);
    }
    closedir(listing);
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string_view::npos;) {
    pieces.push_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += pieces.back().size();
  }
  return pieces;
}

std::string_view value_of(std::string_view text, std::string_view key) {
  for (size_t at = 0; (at = text.find(key, at)) != std::string_view::npos; ++at) {
    if (at == 0 || text[at - 1] == '\n') {
      text.remove_prefix(at + key.size());
      return text.substr(0, text.find('\n'));
    }
  }
  return {};
}

std::optional<std::string> environment_variable(pid_t pid, std::string_view name) {
  const std::string all = '\0' + read_proc(pid, "environ");
  const std::string key = '\0' + std::string(name) + '=';
  const size_t at = all.find(key);
  if (at == std::string::npos) return std::nullopt;
  return all.c_str() + at + key.size();
}

}  // namespace llmbench::harness
