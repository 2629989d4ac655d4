// Another process's memory, read while it runs. Nothing in it can be trusted.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/probe/proc_files.h"

namespace llmbench::harness {

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  bool executable = false;
  std::string device;
  uint64_t inode = 0;
  std::string path;  // as the process sees it; empty for anonymous memory
};

class ProcessMemory {
 public:
  explicit ProcessMemory(pid_t pid);

  pid_t pid() const { return pid_; }
  bool is_readable() const { return static_cast<bool>(file_); }
  bool was_refused() const { return was_refused_; }

  // As many of the bytes as can be read.
  std::string bytes(uint64_t address, size_t size) const;

  template <typename Value = uint64_t>
  std::optional<Value> read(uint64_t address) const {
    Value value;
    const ssize_t size = pread(file_.get(), &value, sizeof value, static_cast<off_t>(address));
    return size == sizeof value ? std::optional(value) : std::nullopt;
  }

  // As they were when first asked for.
  const std::vector<Mapping>& mappings();
  const Mapping* mapping_at(uint64_t address);

 private:
  pid_t pid_;
  OwnedFd file_;
  bool was_refused_;
  std::vector<Mapping> mappings_;
};

}  // namespace llmbench::harness
