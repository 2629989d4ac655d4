#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reports/model/stack.h"
#include "reports/trace/reader.h"

struct Dwfl;
struct Dwfl_Module;
struct Dwarf_CFI_s;

namespace llmbench::trace {

// A program or library, read with libdw, at its link-time addresses. If it cannot be read, every
// answer is empty. Debug information is looked for on this machine only.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path);

  bool is_readable() const { return module_ != nullptr; }
  const std::string& build_id() const { return build_id_; }
  // What the loader added to every address, given where it mapped a part of the code.
  std::optional<uint64_t> load_bias(uint64_t start, uint64_t file_offset) const;
  std::optional<uint64_t> address_of_symbol(const std::string& name);
  Dwarf_CFI_s* call_frame_information() const;

  // From the symbol table alone, which is much quicker to read than lines are.
  std::string function_at(uint64_t pc);
  // At least one frame, and more where calls were inlined.
  reports::Stack frames_at(uint64_t pc);

 private:
  struct Function {
    uint64_t start;
    uint64_t size;
    const char* name;
  };

  const std::vector<Function>& functions();

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  std::string build_id_;
  std::optional<std::vector<Function>> functions_;  // by address
  std::map<std::string, std::optional<uint64_t>> symbols_asked_;
};

// Looks a trace's addresses up in the programs and libraries on this machine.
class DebugInfo {
 public:
  // More than one frame where calls were inlined. Empty if the module is not here, or has been
  // rebuilt since: a wrong line would be worse than none.
  reports::Stack resolve(const ReturnAddress& address);

 private:
  std::map<std::string, ElfFile> modules_;
};

}  // namespace llmbench::trace
