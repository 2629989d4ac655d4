// The programs and libraries that processes have mapped. Each is opened once for all of them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "harness/probe/memory.h"
#include "reports/trace/debug_info.h"

namespace llmbench::harness {

struct Module {
  std::string path;  // as the process sees it
  trace::ElfFile file;
};

// A place in code, whichever process it is in.
struct Site {
  Module* module = nullptr;
  uint64_t address = 0;  // at link time
  bool follows_call = false;

  // A return address may be on the next line, or in the next function.
  uint64_t instruction() const { return follows_call ? address - 1 : address; }
  auto operator<=>(const Site&) const = default;
};

class Modules {
 public:
  // Empty if the address is not in code.
  std::optional<Site> locate(ProcessMemory& memory, uint64_t address, bool follows_call);

 private:
  std::map<std::tuple<std::string, uint64_t, std::string>, Module> by_device_inode_and_path_;
};

}  // namespace llmbench::harness
