#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/device/device.h"

namespace llmbench::engine {

constexpr int blocks_for(int tokens) {
  return (tokens + kv_block_tokens - 1) / kv_block_tokens;
}

// The blocks of the KV cache, and the prefix cache over them. A full block that has been published
// is never written again, may be in many tables, and is kept, idle, once it is in none.
//
// A table grows by empty blocks first, then by the idle ones that were least recently used, and
// only then by a block past the first `resident`. So the prefix cache takes no memory that would
// not have been touched without it.
class BlockPool {
 public:
  using Table = std::vector<int32_t>;

  // How a sequence with no blocks would start.
  struct Prefix {
    Table blocks;       // those that hold its first tokens, but never its last
    bool fits = false;  // whether there are blocks for all the rest

    int tokens() const { return static_cast<int>(blocks.size()) * kv_block_tokens; }
  };

  BlockPool(int blocks, int resident);
  ~BlockPool();

  // Those in no table, idle ones included.
  int available() const;

  Prefix find(std::span<const int32_t> tokens) const;
  // Makes a table of what find() has just returned.
  Table share(Table blocks);
  // Extends `table` to hold `tokens`, or leaves it alone and returns false.
  bool grow(Table& table, int tokens);
  // Offers `table[index]`, which has been computed for its part of `tokens`, to later sequences.
  // The blocks before it must have been published. If it has a twin, the table takes that instead.
  void publish(Table& table, int index, std::span<const int32_t> tokens);
  void release(Table& table);

 private:
  struct Block;
  struct Blocks;

  Block& take();
  void hold(Block& block);
  void drop(Block& block);

  int capacity_;
  std::unique_ptr<Blocks> blocks_;
};

}  // namespace llmbench::engine
