// The system call in which a thread waits, on x86-64.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "harness/probe/descriptors.h"
#include "harness/probe/memory.h"
#include "reports/model/snapshot.h"

namespace llmbench::harness {

// Where a thread that is off the processor entered the kernel.
struct KernelEntry {
  int64_t call = -1;  // none, if it was stopped or took a page fault
  std::array<uint64_t, 6> arguments{};
  uint64_t stack_pointer = 0;
  uint64_t program_counter = 0;

  bool operator==(const KernelEntry&) const = default;
};

// Empty if it is running or gone, or if we may not trace it.
std::optional<KernelEntry> kernel_entry(pid_t pid, pid_t tid);

std::optional<reports::SystemCall> describe_call(pid_t pid, pid_t tid, const KernelEntry& entry,
                                                 const ProcessMemory& memory,
                                                 DescriptorReader& descriptors);

// From the kernel function in which it sleeps, which needs no right to trace. The descriptor is
// given only where no other could be meant.
std::optional<reports::SystemCall> infer_call(pid_t pid, pid_t tid, DescriptorReader& descriptors);

}  // namespace llmbench::harness
