// Finding the real NCCL function behind a wrapper.
#pragma once

#include <array>
#include <atomic>

#include "reports/trace/ops.h"

namespace llmbench::tracer {

namespace detail {
inline constinit std::array<std::atomic<void*>, trace::op_count> linked_functions{};
void* resolve_linked(trace::Op op, const void* caller);
}  // namespace detail

// What a program that links NCCL would have called but for the tracer. Null if NCCL is not loaded.
inline void* linked_function(trace::Op op, const void* caller) {
  void* function =
      detail::linked_functions[static_cast<size_t>(op)].load(std::memory_order_acquire);
  return function != nullptr ? function : detail::resolve_linked(op, caller);
}

// `symbol` as the library that holds `address` sees it, among itself and its dependencies.
void* find_beside(const void* address, const char* symbol);

}  // namespace llmbench::tracer
