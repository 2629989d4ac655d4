// The few x86-64 instructions that say where a stack frame ends.
#pragma once

#include <cstdint>
#include <optional>

#include "harness/probe/memory.h"

namespace llmbench::harness {

struct Prologue {
  uint64_t address = 0;      // of the instruction that sets the frame pointer
  uint64_t local_bytes = 0;  // what it then takes from the stack, besides pushes
};

// Of the function that holds `pc`, which must be one that keeps a frame pointer.
std::optional<Prologue> prologue_before(uint64_t pc, ProcessMemory& memory);

struct CallInstruction {
  std::optional<uint64_t> target;  // past any stub; empty for a call through a pointer
};

// Empty if this is not a return address.
std::optional<CallInstruction> call_before(uint64_t address, ProcessMemory& memory);

}  // namespace llmbench::harness
