#include "harness/probe/machine_code.h"

#include <algorithm>
#include <array>

namespace llmbench::harness {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t most_function_bytes = 64 << 10;
constexpr size_t most_prologue_bytes = 64;

constexpr auto mov_rbp_rsp = "\x48\x89\xe5"sv;
constexpr auto sub_rsp_8_bits = "\x48\x83\xec"sv;
constexpr auto sub_rsp_32_bits = "\x48\x81\xec"sv;
constexpr auto add_rsp_minus_128 = "\x48\x83\xc4\x80"sv;
constexpr auto jump_through_table = "\xff\x25"sv;

// Of an instruction that ends at `end` with a 32-bit distance.
uint64_t relative_target(uint64_t end, const ProcessMemory& memory) {
  return end + memory.read<int32_t>(end - 4).value_or(0);
}

// A call into another module goes to a stub, which may start with endbr64 and a bnd prefix.
uint64_t past_stub(uint64_t target, const ProcessMemory& memory) {
  const size_t jump = memory.bytes(target, 7).find(jump_through_table);
  if (jump == std::string::npos) return target;
  return memory.read(relative_target(target + jump + 6, memory)).value_or(target);
}

}  // namespace

std::optional<Prologue> prologue_before(uint64_t pc, ProcessMemory& memory) {
  const Mapping* mapping = memory.mapping_at(pc);
  if (mapping == nullptr) return std::nullopt;
  const uint64_t start = pc - std::min(pc - mapping->start, most_function_bytes);
  const std::string code = memory.bytes(start, pc - start);
  const size_t found = code.rfind(mov_rbp_rsp);
  if (found == std::string::npos) return std::nullopt;

  Prologue prologue{start + found};
  const std::string_view rest = std::string_view(code).substr(found, most_prologue_bytes);
  const size_t wide = rest.find(sub_rsp_32_bits);
  const size_t first = std::min({wide, rest.find(sub_rsp_8_bits), rest.find(add_rsp_minus_128)});
  if (first == std::string_view::npos) return prologue;
  const uint64_t operand = prologue.address + first + 3;
  prologue.local_bytes = first == wide ? memory.read<uint32_t>(operand).value_or(0)
                                       : memory.read<uint8_t>(operand).value_or(0);
  return prologue;
}

std::optional<CallInstruction> call_before(uint64_t address, ProcessMemory& memory) {
  const Mapping* mapping = memory.mapping_at(address);
  if (mapping == nullptr || !mapping->executable) return std::nullopt;
  const auto code = memory.read<std::array<uint8_t, 8>>(address - 8);
  if (!code) return std::nullopt;
  const auto back = [&](size_t distance) { return (*code)[8 - distance]; };
  if (back(5) == 0xe8) return CallInstruction{past_stub(relative_target(address, memory), memory)};
  for (const size_t length : {2, 3, 4, 6, 7}) {
    if (back(length) == 0xff && (back(length - 1) & 0x38) == 0x10) return CallInstruction{};
  }
  return std::nullopt;
}

}  // namespace llmbench::harness
