// Just enough of DWARF call-frame information to step from one return address to the next on
// x86-64. libgcc's unwinder takes microseconds per stack, and would tie the tracer to a newer
// glibc.
#pragma once

#include <cstdint>

namespace llmbench::tracer {

// How to find the caller of the code at one address. The canonical frame address (CFA) is the
// caller's stack pointer, with the return address just below it.
struct UnwindRule {
  enum Base : uint32_t { unknown, stack_pointer, frame_pointer };

  uint32_t base : 2;         // the register that the CFA is relative to
  uint32_t cfa_words : 21;   // CFA = base + 8 * cfa_words
  uint32_t saved_words : 9;  // the caller's rbp is at CFA - 8 * saved_words; zero if still in rbp
};
static_assert(sizeof(UnwindRule) == 4);

// `index` is the .eh_frame_hdr section of the loaded object that holds `address`.
UnwindRule find_unwind_rule(const uint8_t* index, uintptr_t address);

}  // namespace llmbench::tracer
