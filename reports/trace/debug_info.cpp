#include "reports/trace/debug_info.h"

#include <cxxabi.h>
#include <dwarf.h>

#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <span>
#include <vector>

#include <elfutils/libdwfl.h>
#include <fmt/format.h>

namespace llmbench::trace {
namespace {

using reports::Frame;
using reports::Stack;

std::string text_of(const char* text) {
  return text != nullptr ? text : "";
}

// Without its parameters.
std::string demangle(const char* symbol) {
  if (symbol == nullptr) return "";
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  if (!full || !std::string_view(symbol).starts_with("_Z")) return symbol;
  std::string name = full.get();
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(anonymous)) != std::string::npos;)
    name.erase(at, anonymous.size());
  return name.substr(0, name.find('('));
}

// Appends the functions, real then inlined, whose code holds `pc`.
bool find_functions(Dwarf_Die& parent, Dwarf_Addr pc, std::vector<Dwarf_Die>& chain) {
  Dwarf_Die die;
  for (int status = dwarf_child(&parent, &die); status == 0; status = dwarf_siblingof(&die, &die)) {
    const int tag = dwarf_tag(&die);
    const bool holds =
        (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && dwarf_haspc(&die, pc) > 0;
    if (holds) chain.push_back(die);
    if (find_functions(die, pc, chain) || holds) return true;
  }
  return false;
}

Dwarf_Word number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
  return value;
}

Stack frames_in_unit(Dwarf_Die& unit, Dwarf_Addr pc) {
  Frame frame;
  if (Dwarf_Line* line = dwarf_getsrc_die(&unit, pc)) {
    frame.file = text_of(dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &frame.line);
  }
  std::vector<Dwarf_Die> chain;
  if (!find_functions(unit, pc, chain)) return {frame};
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit, &files, nullptr);

  Stack stack;
  for (Dwarf_Die& die : std::views::reverse(chain)) {
    frame.function = text_of(dwarf_diename(&die));
    stack.push_back(frame);
    // An inlined function says where its caller stands.
    frame.file = text_of(dwarf_filesrc(files, number_of(die, DW_AT_call_file), nullptr, nullptr));
    frame.line = static_cast<int>(number_of(die, DW_AT_call_line));
  }
  return stack;
}

}  // namespace

class DebugInfo::Module {
 public:
  explicit Module(const std::string& path) : session_(dwfl_begin(&callbacks), dwfl_end) {
    std::error_code error;
    if (!session_ || !std::filesystem::is_regular_file(path, error)) return;
    // At its link-time addresses, which are those that a trace holds.
    module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
  }

  bool has_build_id(const std::string& wanted) const {
    if (module_ == nullptr) return false;
    const unsigned char* bits = nullptr;
    GElf_Addr where = 0;
    const int bytes = std::max(0, dwfl_module_build_id(module_, &bits, &where));
    return fmt::format("{:02x}", fmt::join(std::span(bits, bytes), "")) == wanted;
  }

  Stack frames_at(Dwarf_Addr pc) const {
    Stack stack{Frame{}};
    Dwarf_Addr bias = 0;
    // Every unit is asked, since Clang writes no address index.
    for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      if (dwarf_haspc(unit, pc - bias) > 0) {
        stack = frames_in_unit(*unit, pc - bias);
        break;
      }
    }
    GElf_Off offset = 0;
    GElf_Sym symbol{};
    const char* name =
        dwfl_module_addrinfo(module_, pc, &offset, &symbol, nullptr, nullptr, nullptr);
    if (stack.back().function.empty() && offset < symbol.st_size)
      stack.back().function = demangle(name);
    return stack;
  }

 private:
  static constexpr Dwfl_Callbacks callbacks{.find_debuginfo = dwfl_standard_find_debuginfo};

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_;
  Dwfl_Module* module_ = nullptr;
};

DebugInfo::DebugInfo() = default;
DebugInfo::~DebugInfo() = default;

Stack DebugInfo::resolve(const ReturnAddress& address) {
  std::unique_ptr<Module>& module = modules_[address.module];
  if (!module) module = std::make_unique<Module>(address.module);
  // One byte back is inside the call instruction; the address itself may be on the next line.
  return module->has_build_id(address.build_id) ? module->frames_at(address.address - 1) : Stack{};
}

}  // namespace llmbench::trace
