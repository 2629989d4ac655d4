#include "tools/tracer/unwind.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

namespace llmbench::tracer {
namespace {

constexpr uint64_t rbp = 6;
constexpr uint64_t rsp = 7;
constexpr uint64_t return_address_column = 16;

// Pointer encodings (DW_EH_PE_*).
constexpr uint8_t udata4 = 0x03;
constexpr uint8_t pcrel_sdata4 = 0x1b;
constexpr uint8_t datarel_sdata4 = 0x3b;

struct Cursor {
  const uint8_t* at;

  template <typename T>
  T fixed() {
    T value;
    std::memcpy(&value, at, sizeof value);
    at += sizeof value;
    return value;
  }

  uint64_t leb(bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte = 0x80;
    for (; (byte & 0x80) != 0 && shift < 64; shift += 7) {
      byte = *at++;
      value |= uint64_t{byte & 0x7fU} << shift;
    }
    if (is_signed && (byte & 0x40) != 0 && shift < 64) value |= ~uint64_t{0} << shift;
    return value;
  }
  uint64_t uleb() { return leb(false); }
  int64_t sleb() { return static_cast<int64_t>(leb(true)); }

  void skip_block() {
    const uint64_t bytes = uleb();
    at += bytes;
  }
};

// The part of a common information entry (CIE) that its functions need.
struct Common {
  uint64_t code_alignment = 0;
  int64_t data_alignment = 0;
  const uint8_t* program = nullptr;  // null if the entry is of a kind that we do not follow
  const uint8_t* end = nullptr;
};

Common parse_common(Cursor cursor) {
  Common common;
  const auto length = cursor.fixed<uint32_t>();
  common.end = cursor.at + length;
  cursor.at += sizeof(uint32_t) + sizeof(uint8_t);  // id and version
  const auto* augmentation = reinterpret_cast<const char*>(cursor.at);
  cursor.at += std::strlen(augmentation) + 1;
  common.code_alignment = cursor.uleb();
  common.data_alignment = cursor.sleb();
  if (cursor.uleb() != return_address_column || *augmentation != 'z') return {};
  cursor.skip_block();
  // Compilers put 'R', the encoding of function addresses, last. Signal frames end in 'S'.
  if (augmentation[std::strlen(augmentation) - 1] != 'R' || cursor.at[-1] != pcrel_sdata4)
    return {};
  common.program = cursor.at;
  return common;
}

// Runs call-frame instructions (DW_CFA_*) up to an address, tracking only the CFA and rbp.
class Interpreter {
 public:
  Interpreter(const Common& common, uintptr_t function_start, uintptr_t target)
      : common_(common), location_(function_start), target_(target) {}

  void run(Cursor cursor, const uint8_t* end) {
    while (understood_ && cursor.at < end && location_ <= target_) step(cursor);
  }

  UnwindRule rule() const {
    const int64_t cfa_words = row_.cfa_offset / 8;
    const int64_t saved_words = -row_.rbp_offset / 8;
    const bool usable = understood_ && !row_.rbp_lost && !row_.outermost &&
                        (row_.cfa_register == rsp || row_.cfa_register == rbp) && cfa_words > 0 &&
                        cfa_words < 1 << 21 && saved_words >= 0 && saved_words < 1 << 9;
    if (!usable) return {};
    return {row_.cfa_register == rsp ? UnwindRule::stack_pointer : UnwindRule::frame_pointer,
            static_cast<uint32_t>(cfa_words) & 0x1fffff,
            static_cast<uint32_t>(saved_words) & 0x1ff};
  }

 private:
  struct Row {
    uint64_t cfa_register = 0;
    int64_t cfa_offset = 0;
    int64_t rbp_offset = 0;
    bool rbp_lost = false;
    bool outermost = false;  // the return address is not in its usual place
  };

  void advance(uint64_t delta) { location_ += delta * common_.code_alignment; }

  void save(uint64_t reg, int64_t factored_offset) {
    const int64_t offset = factored_offset * common_.data_alignment;
    if (reg == return_address_column) row_.outermost = offset != -8;
    if (reg != rbp) return;
    row_.rbp_offset = offset;
    row_.rbp_lost = false;
  }

  void restore(uint64_t reg) {
    if (reg == rbp) save(reg, 0);
  }

  void lose(uint64_t reg) {
    row_.rbp_lost |= reg == rbp;
    row_.outermost |= reg == return_address_column;
  }

  void step(Cursor& cursor) {
    const auto opcode = cursor.fixed<uint8_t>();
    const uint8_t operand = opcode & 0x3f;
    switch (opcode >> 6) {
      case 1:
        return advance(operand);
      case 2:
        return save(operand, static_cast<int64_t>(cursor.uleb()));
      case 3:
        return restore(operand);
      default:
        return step_extended(opcode, cursor);
    }
  }

  void step_extended(uint8_t opcode, Cursor& cursor) {
    switch (opcode) {
      case 0x00:  // nop
        break;
      case 0x02:  // advance_loc1
        return advance(cursor.fixed<uint8_t>());
      case 0x03:  // advance_loc2
        return advance(cursor.fixed<uint16_t>());
      case 0x04:  // advance_loc4
        return advance(cursor.fixed<uint32_t>());
      case 0x05:    // offset_extended
      case 0x11: {  // offset_extended_sf
        const uint64_t reg = cursor.uleb();
        return save(reg, static_cast<int64_t>(cursor.leb(opcode == 0x11)));
      }
      case 0x06:  // restore_extended
      case 0x08:  // same_value
        return restore(cursor.uleb());
      case 0x07:  // undefined
        return lose(cursor.uleb());
      case 0x09:  // register
        lose(cursor.uleb());
        cursor.uleb();
        break;
      case 0x0a:  // remember_state
        understood_ = depth_ < remembered_.size();
        if (understood_) remembered_[depth_++] = row_;
        break;
      case 0x0b:  // restore_state
        understood_ = depth_ > 0;
        if (understood_) row_ = remembered_[--depth_];
        break;
      case 0x0c:  // def_cfa
        row_.cfa_register = cursor.uleb();
        row_.cfa_offset = static_cast<int64_t>(cursor.uleb());
        break;
      case 0x0d:  // def_cfa_register
        row_.cfa_register = cursor.uleb();
        break;
      case 0x0e:  // def_cfa_offset
        row_.cfa_offset = static_cast<int64_t>(cursor.uleb());
        break;
      case 0x0f:  // def_cfa_expression
        row_.cfa_register = 0;
        return cursor.skip_block();
      case 0x10:  // expression
      case 0x16:  // val_expression
        lose(cursor.uleb());
        return cursor.skip_block();
      case 0x2e:  // GNU_args_size
        cursor.uleb();
        break;
      default:
        understood_ = false;
    }
  }

  Common common_;
  uintptr_t location_;
  uintptr_t target_;
  Row row_;
  std::array<Row, 8> remembered_;
  size_t depth_ = 0;
  bool understood_ = true;
};

// The frame description entry (FDE) of the last function that starts at or before `address`.
const uint8_t* find_description(const uint8_t* index, uintptr_t address) {
  struct Header {
    uint8_t version, section_encoding, count_encoding, table_encoding;
    int32_t section;
    uint32_t count;
  };
  struct Entry {
    int32_t function;
    int32_t description;
  };
  const auto& header = *reinterpret_cast<const Header*>(index);
  if (header.version != 1 || header.section_encoding != pcrel_sdata4 ||
      header.count_encoding != udata4 || header.table_encoding != datarel_sdata4) {
    return nullptr;
  }
  const std::span entries(reinterpret_cast<const Entry*>(&header + 1), header.count);
  const auto relative = static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(index));
  const auto after = std::ranges::upper_bound(entries, relative, {}, &Entry::function);
  return after == entries.begin() ? nullptr : index + after[-1].description;
}

}  // namespace

UnwindRule find_unwind_rule(const uint8_t* index, uintptr_t address) {
  Cursor cursor{index != nullptr ? find_description(index, address) : nullptr};
  if (cursor.at == nullptr) return {};
  const auto length = cursor.fixed<uint32_t>();
  if (length == UINT32_MAX) return {};  // the 64-bit format
  const uint8_t* const start = cursor.at;
  const Common common = parse_common({start - cursor.fixed<uint32_t>()});
  if (common.program == nullptr) return {};

  const auto here = reinterpret_cast<uintptr_t>(cursor.at);
  const uintptr_t function = here + cursor.fixed<int32_t>();
  if (address - function >= cursor.fixed<uint32_t>()) return {};
  cursor.skip_block();

  Interpreter interpreter(common, function, address);
  interpreter.run({common.program}, common.end);
  interpreter.run(cursor, start + length);
  return interpreter.rule();
}

}  // namespace llmbench::tracer
