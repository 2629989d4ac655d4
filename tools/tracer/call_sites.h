#pragma once

#include <bit>
#include <cstdint>

#include "reports/trace/writer.h"
#include "tools/tracer/loaded_objects.h"
#include "tools/tracer/table.h"
#include "tools/tracer/unwind.h"

namespace llmbench::tracer {

// The registers of a function's caller, as they were at the call.
struct Caller {
  uintptr_t return_address;
  uintptr_t stack_pointer;
  uintptr_t frame_pointer;

  // `frame` is the function's __builtin_frame_address(0).
  static Caller of(const void* frame) {
    const auto* words = static_cast<const uintptr_t*>(frame);
    return {words[1], reinterpret_cast<uintptr_t>(words + 2), words[0]};
  }
};

struct StackBounds {
  uintptr_t low;
  uintptr_t high;
};

// Turns the top of a stack into one id. Stacks form a tree whose nodes each cache how to unwind
// past them, so a stack that has been seen before costs one table look-up per frame.
class CallSites {
 public:
  static constexpr int depth = 4;

  trace::DefinitionId identify(trace::Writer& writer, Caller caller, StackBounds stack) {
    trace::DefinitionId site = 0;
    for (int level = 1;; ++level) {
      uint64_t known = nodes_.get(key(site, caller.return_address));
      if (known == 0) known = learn(writer, site, caller.return_address);
      if (known == 0) return site;
      const auto node = std::bit_cast<Node>(known);
      site = node.id;
      if (level == depth || !step_out(caller, node.rule, stack)) return site;
    }
  }

  // Another library may be loaded at the same addresses.
  void forget_unloaded();

 private:
  struct Node {
    trace::DefinitionId id;
    UnwindRule rule;
  };

  static_assert(trace::definitions_bytes / trace::definition_alignment == 1 << (64 - address_bits));
  static uint64_t key(trace::DefinitionId callee, uintptr_t address) {
    return uint64_t{callee} << address_bits ^ address;
  }

  // Reads only the live part of the thread's own stack, so a wrong rule cannot cause a fault. On a
  // fibre or a signal stack, that leaves just the first return address.
  static bool step_out(Caller& caller, UnwindRule rule, StackBounds stack) {
    if (rule.base == UnwindRule::unknown || caller.stack_pointer < stack.low) return false;
    const uintptr_t base =
        rule.base == UnwindRule::stack_pointer ? caller.stack_pointer : caller.frame_pointer;
    const uintptr_t cfa = base + 8 * uintptr_t{rule.cfa_words};
    const uintptr_t lowest_read = 8 * uintptr_t{rule.saved_words > 0 ? rule.saved_words : 1U};
    if (cfa > stack.high || cfa < caller.stack_pointer + lowest_read || cfa % 8 != 0) return false;
    const auto* words = reinterpret_cast<const uintptr_t*>(cfa);
    if (rule.saved_words > 0) caller.frame_pointer = *(words - rule.saved_words);
    caller.return_address = words[-1];
    caller.stack_pointer = cfa;
    return caller.return_address != 0;
  }

  uint64_t learn(trace::Writer& writer, trace::DefinitionId callee, uintptr_t return_address);

  Table<15> nodes_;
  Table<10> modules_;
  std::atomic<bool> full_;
  pthread_mutex_t mutex_;
};

}  // namespace llmbench::tracer
