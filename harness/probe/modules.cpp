#include "harness/probe/modules.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <fmt/format.h>

namespace llmbench::harness {
namespace {

constexpr std::string_view deleted_mark = " (deleted)";

trace::ElfFile copy_from_memory(const ProcessMemory& memory, const Mapping& mapping) {
  const OwnedFd copy(memfd_create("module", MFD_CLOEXEC));
  const std::string image = memory.bytes(mapping.start, mapping.end - mapping.start);
  const bool copied = write(copy.get(), image.data(), image.size()) == std::ssize(image);
  return trace::ElfFile(copied ? fmt::format("/proc/self/fd/{}", copy.get()) : "");
}

// A path that leads us to the file, though the process be in a container or the file be replaced.
std::string reachable_path(pid_t pid, const Mapping& mapping) {
  if (!mapping.path.starts_with('/')) return "";
  if (!mapping.path.ends_with(deleted_mark)) {
    for (const std::string& path : {proc_path(pid, "root") + mapping.path, mapping.path}) {
      struct stat info{};
      if (stat(path.c_str(), &info) == 0 && info.st_ino == mapping.inode) return path;
    }
  }
  std::string program = proc_path(pid, "exe");
  if (read_link(program) == mapping.path) return program;
  std::string mapped =
      proc_path(pid, fmt::format("map_files/{:x}-{:x}", mapping.start, mapping.end));
  if (access(mapped.c_str(), R_OK) == 0) return mapped;  // which needs CAP_SYS_ADMIN
  // Some stacked file systems show one inode number to stat and another in a mapping.
  return mapping.path.ends_with(deleted_mark) ? "" : proc_path(pid, "root") + mapping.path;
}

Module open_module(const ProcessMemory& memory, const Mapping& mapping) {
  std::string path = mapping.path.empty() ? "[generated code]" : mapping.path;
  if (path.ends_with(deleted_mark)) path.resize(path.size() - deleted_mark.size());
  return {path, path == "[vdso]" ? copy_from_memory(memory, mapping)
                                 : trace::ElfFile(reachable_path(memory.pid(), mapping))};
}

}  // namespace

std::optional<Site> Modules::locate(ProcessMemory& memory, uint64_t address, bool follows_call) {
  const Mapping* mapping = memory.mapping_at(address);
  if (mapping == nullptr || !mapping->executable) return std::nullopt;
  const std::tuple key{mapping->device, mapping->inode, mapping->path};
  auto known = by_device_inode_and_path_.find(key);
  if (known == by_device_inode_and_path_.end())
    known = by_device_inode_and_path_.emplace(key, open_module(memory, *mapping)).first;
  Module& module = known->second;
  const auto bias = module.file.load_bias(mapping->start, mapping->file_offset);
  return Site{&module, address - bias.value_or(mapping->start - mapping->file_offset),
              follows_call};
}

}  // namespace llmbench::harness
