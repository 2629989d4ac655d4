#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "engine/device/device.h"

namespace llmbench::engine {

constexpr int blocks_for(int tokens) {
  return (tokens + kv_block_tokens - 1) / kv_block_tokens;
}

// The free blocks of the KV cache. The last freed is the first reused, so little is ever touched.
class BlockPool {
 public:
  explicit BlockPool(int blocks) : free_(blocks) { std::iota(free_.rbegin(), free_.rend(), 0); }

  int available() const { return static_cast<int>(free_.size()); }

  // Extends `table` to hold `tokens`, or leaves it alone and returns false.
  bool grow(std::vector<int32_t>& table, int tokens) {
    const auto needed = blocks_for(tokens) - std::ssize(table);
    if (needed > available()) return false;
    for (int i = 0; i < needed; ++i) {
      table.push_back(free_.back());
      free_.pop_back();
    }
    return true;
  }

  void release(std::vector<int32_t>& table) {
    free_.insert(free_.end(), table.rbegin(), table.rend());
    table.clear();
  }

 private:
  std::vector<int32_t> free_;
};

}  // namespace llmbench::engine
