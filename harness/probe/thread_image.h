// A thread's registers and the top of its stack at one moment.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "harness/probe/memory.h"
#include "harness/probe/system_calls.h"

namespace llmbench::harness {

// By their DWARF numbers on x86-64. Those that are not known are empty.
using Registers = std::array<std::optional<uint64_t>, 17>;
constexpr int frame_pointer = 6;
constexpr int stack_pointer = 7;
constexpr int program_counter = 16;

struct ThreadImage {
  Registers registers;
  uint64_t stack_start = 0;
  std::string stack;
};

// Of a thread that is off the processor, without touching it. Only two registers are known.
ThreadImage image_of_waiting(const KernelEntry& entry, ProcessMemory& memory);

struct RunningImages {
  std::map<pid_t, ThreadImage> by_thread;  // of those that halted in time
  bool refused = false;
};

// Halts each thread for as long as it takes to copy it. Whatever happens to us meanwhile, the
// kernel lets the threads go on.
RunningImages images_of_running(std::span<const pid_t> tids, ProcessMemory& memory,
                                Deadline deadline);

}  // namespace llmbench::harness
