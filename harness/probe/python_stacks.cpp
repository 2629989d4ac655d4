#include "harness/probe/python_stacks.h"

#include <array>
#include <cstring>
#include <set>

#include <utf8proc.h>

#include "harness/probe/python_layout.h"
#include "harness/probe/python_lines.h"

namespace llmbench::harness {
namespace {

constexpr size_t most_threads = 4096;
constexpr size_t most_frames = 256;
constexpr uint64_t most_characters = 1024;
constexpr uint64_t most_table_bytes = 1 << 20;
constexpr int attempts = 3;

// Of the thread's id in the structure that a pthread_t points to, in every glibc for x86-64.
constexpr uint64_t tid_in_pthread = 720;
// Frames with this owner or a later one stand for C code that entered the interpreter.
constexpr uint8_t first_foreign_owner = 3;

struct Runtime {
  uint64_t address;
  int minor_version;
};

int minor_version_of(trace::ElfFile& file, uint64_t bias, const ProcessMemory& memory) {
  if (const auto version = file.address_of_symbol("Py_Version"))
    return memory.read<uint8_t>(bias + *version + 2).value_or(0);
  // Before 3.11, by a function that each version added, since the file may have any name.
  if (file.address_of_symbol("Py_NewRef")) return 10;
  if (file.address_of_symbol("PyFrame_GetCode")) return 9;
  return file.address_of_symbol("PyConfig_InitPythonConfig") ? 8 : 0;
}

// In the program itself, or else in a libpython.
std::optional<Runtime> find_runtime(ProcessMemory& memory, Modules& modules) {
  const std::string program = read_link(proc_path(memory.pid(), "exe"));
  for (const bool in_program : {true, false}) {
    for (const Mapping& mapping : memory.mappings()) {
      const bool fits = in_program ? mapping.path == program
                                   : reports::file_name(mapping.path).starts_with("libpython");
      const auto site = fits ? modules.locate(memory, mapping.start, false) : std::nullopt;
      if (!site) continue;
      trace::ElfFile& file = site->module->file;
      const uint64_t bias = mapping.start - site->address;
      const auto runtime = file.address_of_symbol("_PyRuntime");
      if (runtime) return Runtime{bias + *runtime, minor_version_of(file, bias, memory)};
    }
  }
  return std::nullopt;
}

// The interpreter changes these structures as we read, so every pointer may be stale.
class StackReader {
 public:
  StackReader(const PythonLayout& layout, const ProcessMemory& memory, Deadline deadline)
      : layout_(layout), memory_(memory), deadline_(deadline) {}

  std::map<pid_t, reports::Stack> read_all(uint64_t runtime) {
    std::map<pid_t, reports::Stack> stacks;
    std::set<uint64_t> seen;
    const auto is_next = [&](uint64_t link) {
      return link != 0 && seen.size() < most_threads && seen.insert(link).second;
    };
    for (uint64_t interpreter = word(runtime + layout_.runtime.first_interpreter);
         is_next(interpreter); interpreter = word(interpreter + layout_.interpreter.next)) {
      for (uint64_t thread = word(interpreter + layout_.interpreter.first_thread); is_next(thread);
           thread = word(thread + layout_.thread.next)) {
        if (has_passed(deadline_)) return stacks;
        reports::Stack stack;
        for (int attempt = 0; attempt < attempts && !read_stack(thread, stack); ++attempt)
          stack.clear();
        if (!stack.empty()) stacks.emplace(tid_of(thread), std::move(stack));
      }
    }
    return stacks;
  }

 private:
  struct Code {
    std::string name;
    std::string file;
    int first_line;
    std::string line_table;
  };

  uint64_t word(uint64_t address) const { return memory_.read(address).value_or(0); }

  // The interpreter's own record comes second: older ones lack it, and some keep it past a fork.
  pid_t tid_of(uint64_t thread) const {
    const uint64_t pthread = word(thread + layout_.thread.pthread);
    const bool is_glibc = word(pthread + 16) == pthread;
    if (!is_glibc && layout_.thread.native_id)
      return static_cast<pid_t>(word(thread + *layout_.thread.native_id));
    return memory_.read<pid_t>(pthread + tid_in_pthread).value_or(0);
  }

  // False if it changed under us.
  bool read_stack(uint64_t thread, reports::Stack& stack) {
    uint64_t frame = word(thread + layout_.thread.frame);
    if (layout_.thread.frame_in_cframe) frame = word(frame + *layout_.thread.frame_in_cframe);
    std::set<uint64_t> seen;
    for (; frame != 0 && seen.size() < most_frames && !has_passed(deadline_);
         frame = word(frame + layout_.frame.previous)) {
      if (!seen.insert(frame).second) return false;
      if (layout_.frame.owner &&
          memory_.read<uint8_t>(frame + *layout_.frame.owner) >= first_foreign_owner)
        continue;
      const uint64_t address = word(frame + layout_.frame.code) & ~uint64_t{3};  // without its tag
      const std::optional<Code>& code = code_at(address);
      if (!code) return false;
      if (code->file == "__init__") continue;  // the interpreter's own, around a constructor
      stack.push_back({code->name, code->file,
                       python_line(layout_.minor_version, code->line_table, code->first_line,
                                   instruction_offset(frame, address))});
    }
    return true;
  }

  int64_t instruction_offset(uint64_t frame, uint64_t code) const {
    const uint64_t field = frame + layout_.frame.instruction;
    if (layout_.minor_version <= 10) {
      const int64_t index = memory_.read<int32_t>(field).value_or(-1);
      return layout_.minor_version == 10 ? index * 2 : index;
    }
    uint64_t bytecode = code + layout_.code.bytecode;
    if (layout_.frame.bytecode_copy) {  // an array of pointers, after its size
      const uint64_t copy =
          memory_.read<uint32_t>(frame + *layout_.frame.bytecode_copy).value_or(0);
      bytecode = word(word(code + layout_.code.bytecode_copies) + 8 + 8 * copy);
    }
    return static_cast<int64_t>(word(field) - bytecode);
  }

  const std::optional<Code>& code_at(uint64_t address) {
    const auto [known, is_new] = codes_.try_emplace(address);
    if (!is_new || !has_type(address, "code")) return known->second;
    const uint64_t table = word(address + layout_.code.line_table);
    known->second = {string_at(word(address + layout_.code.name)),
                     string_at(word(address + layout_.code.file)),
                     memory_.read<int>(address + layout_.code.first_line).value_or(0),
                     memory_.bytes(table + layout_.object.bytes,
                                   std::min(word(table + layout_.object.size), most_table_bytes))};
    return known->second;
  }

  bool has_type(uint64_t object, std::string_view name) const {
    const uint64_t type = word(object + layout_.object.type);
    return memory_.bytes(word(type + layout_.object.size + 8), name.size() + 1) ==
           std::string(name) + '\0';
  }

  std::string string_at(uint64_t object) const {
    // Three bits for the width of a character, then whether it is compact, and whether ASCII.
    const uint64_t state = word(object + layout_.string.state) >> layout_.string.kind_bit;
    const uint64_t width = state & 7;
    if ((state & 8) == 0 || (width != 1 && width != 2 && width != 4)) return "?";
    const std::string characters = memory_.bytes(
        object + ((state & 16) != 0 ? layout_.string.ascii_text : layout_.string.other_text),
        std::min(word(object + layout_.string.length), most_characters) * width);
    std::string text;
    for (size_t at = 0; at + width <= characters.size(); at += width) {
      int32_t code = 0;
      std::memcpy(&code, &characters[at], width);
      std::array<uint8_t, 4> bytes{};
      text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
    }
    return text;
  }

  const PythonLayout& layout_;
  const ProcessMemory& memory_;
  Deadline deadline_;
  std::map<uint64_t, std::optional<Code>> codes_;
};

}  // namespace

PythonStacks read_python_stacks(ProcessMemory& memory, Modules& modules, Deadline deadline) {
  const auto runtime = find_runtime(memory, modules);
  if (!runtime) return {};
  const auto layout = python_layout(runtime->minor_version, runtime->address, memory);
  if (!layout) return {.unknown_version = true};
  return {StackReader(*layout, memory, deadline).read_all(runtime->address)};
}

}  // namespace llmbench::harness
