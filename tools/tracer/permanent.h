#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstddef>

namespace llmbench::tracer {

// Zeroed memory that is never freed, or null. It does not come from malloc, where a leak checker
// would find it and fail the program.
inline void* allocate_permanent(size_t bytes) {
  alignas(16) static constinit std::array<std::byte, size_t{4} << 20> arena{};
  static constinit std::atomic<size_t> used = 0;
  bytes = (bytes + 15) / 16 * 16;
  const size_t start = used.fetch_add(bytes);
  if (start + bytes <= arena.size()) return &arena[start];
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory != MAP_FAILED ? memory : nullptr;
}

}  // namespace llmbench::tracer
