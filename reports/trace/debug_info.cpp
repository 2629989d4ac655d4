#include "reports/trace/debug_info.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <span>
#include <vector>

#include <elfutils/libdwelf.h>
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
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  if (!full || !std::string_view(symbol).starts_with("_Z")) return symbol;
  std::string name = full.get();
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(anonymous)) != std::string::npos;)
    name.erase(at, anonymous.size());
  // They are in the last parentheses. Earlier ones belong to a template argument or a lambda.
  int depth = 0;
  for (size_t at = name.rfind(')'); at < name.size(); --at) {
    depth += static_cast<int>(name[at] == ')') - static_cast<int>(name[at] == '(');
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

// Appends the functions, real then inlined, whose code holds `pc`.
bool find_functions(Dwarf_Die& parent, Dwarf_Addr pc, std::vector<Dwarf_Die>& chain) {
  Dwarf_Die die;
  for (int status = dwarf_child(&parent, &die); status == 0; status = dwarf_siblingof(&die, &die)) {
    const int tag = dwarf_tag(&die);
    const bool holds =
        (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && dwarf_haspc(&die, pc) > 0;
    if (holds) chain.push_back(die);
    if (!holds && tag == DW_TAG_inlined_subroutine) continue;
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

std::string build_id_of(Elf* elf) {
  const void* bits = nullptr;
  const size_t size = std::max<ssize_t>(0, dwelf_elf_gnu_build_id(elf, &bits));
  return fmt::format("{:02x}", fmt::join(std::span(static_cast<const uint8_t*>(bits), size), ""));
}

// By build id, or beside the file. libdw's standard search would also ask debuginfod servers.
int find_debug_file(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base,
                    const char* file, const char* link, GElf_Word checksum, char** found) {
  const int by_id =
      dwfl_build_id_find_debuginfo(module, data, name, base, file, link, checksum, found);
  if (by_id >= 0 || file == nullptr || link == nullptr) return by_id;
  const std::filesystem::path folder = std::filesystem::path(file).parent_path();
  Dwarf_Addr bias = 0;
  const std::string wanted = build_id_of(dwfl_module_getelf(module, &bias));
  for (const auto& path : {folder / link, folder / ".debug" / link}) {
    const int fd = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) continue;
    const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd, ELF_C_READ_MMAP, nullptr),
                                                       elf_end);
    if (elf && !wanted.empty() && build_id_of(elf.get()) == wanted) return fd;
    close(fd);
  }
  return -1;
}

constexpr Dwfl_Callbacks callbacks{.find_debuginfo = find_debug_file};

void each_defined_symbol(Dwfl_Module* module, auto&& visit) {
  const int count = dwfl_module_getsymtab(module);
  for (int index = 1; index < count; ++index) {
    GElf_Sym symbol{};
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module, index, &symbol, &address, nullptr, nullptr, nullptr);
    if (name != nullptr && symbol.st_shndx != SHN_UNDEF) visit(name, address, symbol);
  }
}

}  // namespace

ElfFile::ElfFile(const std::string& path) : session_(dwfl_begin(&callbacks), dwfl_end) {
  std::error_code error;
  if (!session_ || !std::filesystem::is_regular_file(path, error)) return;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), fd, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  Dwarf_Addr bias = 0;
  if (module_ != nullptr)
    build_id_ = build_id_of(dwfl_module_getelf(module_, &bias));
  else
    close(fd);
}

std::optional<uint64_t> ElfFile::load_bias(uint64_t start, uint64_t file_offset) const {
  Dwarf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(module_, &bias);
  GElf_Phdr segment{};
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
    const bool is_code = segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0;
    if (is_code && file_offset < segment.p_offset + segment.p_filesz)
      return (start - file_offset) - (segment.p_vaddr - segment.p_offset);
  }
  return std::nullopt;
}

std::optional<uint64_t> ElfFile::address_of_symbol(const std::string& name) {
  const auto asked = symbols_asked_.try_emplace(name);
  std::optional<uint64_t>& answer = asked.first->second;
  if (asked.second) {
    each_defined_symbol(module_, [&](const char* each, uint64_t address, const GElf_Sym&) {
      if (name == each) answer = address;
    });
  }
  return answer;
}

Dwarf_CFI* ElfFile::call_frame_information() const {
  Dwarf_Addr bias = 0;
  return dwfl_module_eh_cfi(module_, &bias);
}

// libdw would search the whole table for each address, and PyTorch's has half a million entries.
const std::vector<ElfFile::Function>& ElfFile::functions() {
  if (functions_) return *functions_;
  functions_.emplace();
  each_defined_symbol(module_, [&](const char* name, uint64_t address, const GElf_Sym& symbol) {
    if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0)
      functions_->push_back({address, symbol.st_size, name});
  });
  std::ranges::sort(*functions_, {}, &Function::start);
  return *functions_;
}

std::string ElfFile::function_at(uint64_t pc) {
  const auto& all = functions();
  const auto next = std::ranges::upper_bound(all, pc, {}, &Function::start);
  if (next == all.begin()) return "";
  // Of several names, the shortest is the public one: "read" rather than "__libc_read".
  const Function function = std::ranges::min(
      std::ranges::equal_range(all, std::prev(next)->start, {}, &Function::start), {},
      [](const Function& alias) { return std::string_view(alias.name).size(); });
  const std::string versioned = function.name;
  return pc - function.start < function.size
             ? demangle(versioned.substr(0, versioned.find('@')).c_str())
             : "";
}

Stack ElfFile::frames_at(uint64_t pc) {
  Stack stack{Frame{}};
  Dwarf_Addr bias = 0;
  // Every unit is asked, since Clang writes no address index.
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, pc - bias) > 0) {
      stack = frames_in_unit(*unit, pc - bias);
      break;
    }
  }
  if (stack.back().function.empty()) stack.back().function = function_at(pc);
  return stack;
}

Stack DebugInfo::resolve(const ReturnAddress& address) {
  ElfFile& module = modules_.try_emplace(address.module, address.module).first->second;
  if (!module.is_readable() || module.build_id() != address.build_id) return {};
  // One byte back is inside the call instruction; the address itself may be on the next line.
  return module.frames_at(address.address - 1);
}

}  // namespace llmbench::trace
