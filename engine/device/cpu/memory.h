#pragma once

#include <cstddef>
#include <memory>

#include "engine/device/device.h"

namespace llmbench::engine::cpu {

// Zeroed. Pages that are never touched, such as most of the KV cache, take no memory.
Buffer map_memory(size_t bytes);

// Memory for weights. Every step reads them all, so they are laid end to end on huge pages, which a
// single matrix is often too small to get.
class WeightArena {
 public:
  Buffer allocate(size_t bytes);

 private:
  std::shared_ptr<void> chunk_;
  std::byte* next_ = nullptr;
  size_t left_ = 0;
};

}  // namespace llmbench::engine::cpu
