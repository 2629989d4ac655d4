#include "harness/probe/process.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <string>

#include "reports/model/files.h"

namespace llmbench::harness {

std::optional<ProcessStatus> process_status(pid_t pid) {
  const std::string stat = reports::read_file("/proc/" + std::to_string(pid) + "/stat");
  // Field 2 is the name in parentheses, which may hold anything.
  std::istringstream rest(stat.substr(stat.rfind(')') + 1));
  const std::vector<std::string> fields{std::istream_iterator<std::string>(rest), {}};
  const auto number = [&](size_t field) { return std::atoi(fields[field - 3].c_str()); };
  if (fields.size() < 52 - 2) return std::nullopt;
  return ProcessStatus{fields[0][0], number(4), number(20), number(52)};
}

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    const auto status = pid > 0 ? process_status(pid) : std::nullopt;
    if (status && status->parent == parent) children.push_back(pid);
  }
  return children;
}

uint32_t pid_namespace() {
  struct stat info{};
  return stat("/proc/self/ns/pid", &info) == 0 ? static_cast<uint32_t>(info.st_ino) : 0;
}

}  // namespace llmbench::harness
