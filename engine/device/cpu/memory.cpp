#include "engine/device/cpu/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "engine/device/out_of_memory.h"

namespace llmbench::engine::cpu {

Buffer map_memory(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw OutOfDeviceMemory("cannot allocate " + describe_bytes(bytes) + " of memory");
  }
  return {memory, [bytes](void* start) { munmap(start, bytes); }};
}

Buffer WeightArena::allocate(size_t bytes) {
  constexpr size_t widest_vector = 64;
  constexpr size_t smallest_chunk = size_t{256} << 20;  // each wastes the end of a huge page
  bytes = (bytes / widest_vector + 1) * widest_vector;
  if (bytes > left_) {
    left_ = std::max(bytes, smallest_chunk);
    chunk_ = map_memory(left_);
    next_ = static_cast<std::byte*>(chunk_.get());
    madvise(next_, left_, MADV_HUGEPAGE);
  }
  left_ -= bytes;
  return {std::exchange(next_, next_ + bytes), [owner = chunk_](void* /*start*/) {}};
}

}  // namespace llmbench::engine::cpu
