#include "harness/probe/memory.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

namespace llmbench::harness {

ProcessMemory::ProcessMemory(pid_t pid)
    : pid_(pid),
      file_(open(proc_path(pid, "mem").c_str(), O_RDONLY | O_CLOEXEC)),
      was_refused_(!file_ && (errno == EACCES || errno == EPERM)) {}

std::string ProcessMemory::bytes(uint64_t address, size_t size) const {
  std::string content(size, '\0');
  const ssize_t count = pread(file_.get(), content.data(), size, static_cast<off_t>(address));
  content.resize(std::max<ssize_t>(count, 0));
  return content;
}

const std::vector<Mapping>& ProcessMemory::mappings() {
  if (!mappings_.empty()) return mappings_;
  const std::string maps = read_proc(pid_, "maps");
  const auto hex = [](std::string_view text) {
    return leading_number<uint64_t>(text, 16).value_or(0);
  };
  for (const std::string_view line : split_at(maps, "\n")) {
    // START-END rwxp OFFSET DEVICE INODE PATH
    const auto fields = split_at(line, " ");
    if (fields.size() < 5) continue;
    mappings_.push_back(
        {.start = hex(fields[0]),
         .end = hex(fields[0].substr(fields[0].find('-') + 1)),
         .file_offset = hex(fields[2]),
         .executable = fields[1].find('x') != std::string_view::npos,
         .device = std::string(fields[3]),
         .inode = leading_number<uint64_t>(fields[4]).value_or(0),
         .path = fields.size() > 5 ? std::string(fields[5].begin(), line.end()) : ""});
  }
  return mappings_;
}

const Mapping* ProcessMemory::mapping_at(uint64_t address) {
  const auto found = std::ranges::upper_bound(mappings(), address, {}, &Mapping::end);
  return found != mappings_.end() && found->start <= address ? &*found : nullptr;
}

}  // namespace llmbench::harness
