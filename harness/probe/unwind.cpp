#include "harness/probe/unwind.h"

#include <dwarf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include <elfutils/libdw.h>

#include "harness/probe/machine_code.h"

namespace llmbench::harness {
namespace {

constexpr size_t most_frames = 256;
constexpr uint64_t most_frame_bytes = 64 << 10;
constexpr uint64_t most_bytes_before_prologue = 64;

using Value = std::optional<uint64_t>;
using Operations = std::span<const Dwarf_Op>;

// How to find the caller's registers from one place in a function.
class FrameRules {
 public:
  explicit FrameRules(const Site& site) {
    Dwarf_Frame* frame = nullptr;
    if (dwarf_cfi_addrframe(site.module->file.call_frame_information(), site.instruction(),
                            &frame) == 0)
      frame_.reset(frame);
  }

  explicit operator bool() const { return frame_ != nullptr; }

  bool is_signal_frame() const {
    bool is_signal = false;
    dwarf_frame_info(frame_.get(), nullptr, nullptr, &is_signal);
    return is_signal;
  }

  // For the canonical frame address: the caller's stack pointer.
  Operations frame_address() const {
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    dwarf_frame_cfa(frame_.get(), &operations, &count);
    return {operations, count};
  }

  // Empty if it was not saved. Valid until the next call.
  Operations saved_register(int number) {
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    dwarf_frame_register(frame_.get(), number, scratch_.data(), &operations, &count);
    return {operations, count};
  }

  bool needs_frame_pointer() const {
    const Operations rule = frame_address();
    return !rule.empty() && (rule[0].atom == DW_OP_breg0 + frame_pointer ||
                             (rule[0].atom == DW_OP_bregx && rule[0].number == frame_pointer));
  }

  // Below the return address and the frame pointer.
  uint64_t bytes_pushed() {
    int64_t lowest = -16;
    for (int number = 0; number < program_counter; ++number) {
      const Operations rule = saved_register(number);
      if (rule.size() == 2 && rule[1].atom == DW_OP_plus_uconst)
        lowest = std::min(lowest, static_cast<int64_t>(rule[1].number));
    }
    return -lowest - 16;
  }

 private:
  std::unique_ptr<Dwarf_Frame, decltype(&std::free)> frame_{nullptr, std::free};
  std::array<Dwarf_Op, 3> scratch_{};
};

class Unwinder {
 public:
  Unwinder(const ThreadImage& image, ProcessMemory& memory, Modules& modules)
      : image_(image), memory_(memory), modules_(modules) {}

  struct Walk {
    std::vector<Site> sites;
    bool is_whole = false;  // it reached the thread's first function, or the limit
  };

  Walk walk(Registers registers, bool follows_call) {
    std::vector<Site> sites;
    while (sites.size() < most_frames) {
      const auto site =
          modules_.locate(memory_, registers[program_counter].value_or(0), follows_call);
      if (!site) return {sites};
      sites.push_back(*site);
      FrameRules rules(*site);
      if (!rules || !registers[stack_pointer]) return {sites};
      if (rules.saved_register(program_counter).empty()) break;
      if (rules.needs_frame_pointer() && !registers[frame_pointer])
        registers[frame_pointer] = find_frame_pointer(rules, registers);
      const Registers caller = caller_of(rules, registers);
      follows_call = !rules.is_signal_frame();
      if (follows_call && caller[stack_pointer] <= registers[stack_pointer]) return {sites};
      registers = caller;
    }
    return {sites, true};
  }

 private:
  Value load(Value address) const {
    if (!address) return std::nullopt;
    const uint64_t offset = *address - image_.stack_start;
    uint64_t word = 0;
    if (offset >= image_.stack.size() || offset + sizeof word > image_.stack.size())
      return memory_.read(*address);
    std::memcpy(&word, &image_.stack[offset], sizeof word);
    return word;
  }

  // Compilers' rules are chains that act on one value, so no stack is kept.
  Value evaluate(Operations operations, const Registers& registers, Value frame_address) const {
    const auto plus = [](Value value, uint64_t offset) { return value ? *value + offset : value; };
    const auto value_in = [&](uint64_t number) {
      return number < registers.size() ? registers[number] : std::nullopt;
    };
    Value value;
    for (const Dwarf_Op& operation : operations) {
      if (operation.atom >= DW_OP_breg0 && operation.atom <= DW_OP_breg31)
        value = plus(value_in(operation.atom - DW_OP_breg0), operation.number);
      else if (operation.atom == DW_OP_bregx)
        value = plus(value_in(operation.number), operation.number2);
      else if (operation.atom == DW_OP_regx)
        value = value_in(operation.number);
      else if (operation.atom == DW_OP_call_frame_cfa)
        value = frame_address;
      else if (operation.atom == DW_OP_plus_uconst)
        value = plus(value, operation.number);
      else if (operation.atom == DW_OP_deref)
        value = load(value);
      else if (operation.atom != DW_OP_stack_value)
        return std::nullopt;
    }
    return value;
  }

  Registers caller_of(FrameRules& rules, const Registers& registers) const {
    const Value frame_address = evaluate(rules.frame_address(), registers, std::nullopt);
    Registers caller = registers;
    caller[stack_pointer] = frame_address;
    caller[program_counter].reset();
    for (int number = 0; number <= program_counter; ++number) {
      const Operations rule = rules.saved_register(number);
      if (rule.empty()) continue;
      const Value result = evaluate(rule, registers, frame_address);
      const bool is_value = rule.back().atom == DW_OP_stack_value || rule.back().atom == DW_OP_regx;
      caller[number] = is_value ? result : load(result);
    }
    return caller;
  }

  // A waiting thread does not show its frame pointer. That points just below a return address, at a
  // distance that the prologue gives. After alloca it is further up, past stale return addresses:
  // the right one follows a call that may lead here, and the rest of the stack unwinds from it.
  Value find_frame_pointer(FrameRules& rules, Registers registers) {
    const auto prologue = prologue_before(*registers[program_counter], memory_);
    if (!prologue) return std::nullopt;
    const uint64_t nearest =
        *registers[stack_pointer] + rules.bytes_pushed() + prologue->local_bytes;
    for (uint64_t slot = nearest; slot < nearest + most_frame_bytes && guesses_left_ > 0;
         slot += 8) {
      const Value above = load(slot + 8);
      if (!above) break;
      const auto call = call_before(*above, memory_);
      if (!call) continue;
      if (slot == nearest) return slot;
      if (call->target && prologue->address - *call->target > most_bytes_before_prologue) continue;
      --guesses_left_;
      registers[frame_pointer] = slot;
      if (walk(caller_of(rules, registers), true).is_whole) return slot;
    }
    return std::nullopt;
  }

  const ThreadImage& image_;
  ProcessMemory& memory_;
  Modules& modules_;
  int guesses_left_ = 64;
};

}  // namespace

std::vector<Site> unwind(const ThreadImage& image, ProcessMemory& memory, Modules& modules) {
  return Unwinder(image, memory, modules).walk(image.registers, false).sites;
}

}  // namespace llmbench::harness
