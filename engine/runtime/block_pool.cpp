#include "engine/runtime/block_pool.h"

#include <algorithm>
#include <array>
#include <deque>

#include <boost/container_hash/hash.hpp>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/unordered_set.hpp>

namespace llmbench::engine {
namespace {

namespace intrusive = boost::intrusive;

// Stands exactly for all the tokens up to a block's end, since no serial is ever given out twice.
struct BlockContent {
  BlockContent() = default;
  BlockContent(uint64_t serial_before, std::span<const int32_t> sequence, size_t index)
      : before(serial_before) {
    std::ranges::copy(sequence.subspan(index * kv_block_tokens, kv_block_tokens), tokens.begin());
  }

  bool operator==(const BlockContent&) const = default;
  friend size_t hash_value(const BlockContent& content) {
    size_t hash = content.before;
    boost::hash_range(hash, content.tokens.begin(), content.tokens.end());
    return hash;
  }

  uint64_t before = 0;  // the serial of the block before, or zero for the first
  std::array<int32_t, kv_block_tokens> tokens{};
};

}  // namespace

struct BlockPool::Block : intrusive::list_base_hook<>, intrusive::unordered_set_base_hook<> {
  struct Key {
    using type = BlockContent;
    const type& operator()(const Block& block) const { return block.content; }
  };

  int32_t number = 0;
  int tables = 0;       // that hold it
  uint64_t serial = 0;  // zero unless it is published
  BlockContent content;
};

// The containers are intrusive, so that a cache that fills allocates nothing.
struct BlockPool::Blocks {
  using Index = intrusive::unordered_set<Block, intrusive::key_of_value<Block::Key>>;

  explicit Blocks(int capacity) : buckets(capacity), published({buckets.data(), buckets.size()}) {}

  Block& add() {
    Block& block = touched.emplace_back();
    block.number = static_cast<int32_t>(touched.size()) - 1;
    return block;
  }

  std::deque<Block> touched;      // by number
  intrusive::list<Block> unheld;  // the empty ones, and then the idle ones from the oldest
  std::vector<Index::bucket_type> buckets;
  Index published;
  uint64_t last_serial = 0;
};

BlockPool::BlockPool(int blocks, int resident)
    : capacity_(blocks), blocks_(std::make_unique<Blocks>(blocks)) {
  for (int block = 0; block < resident; ++block) blocks_->unheld.push_back(blocks_->add());
}

BlockPool::~BlockPool() = default;

int BlockPool::available() const {
  return capacity_ - static_cast<int>(blocks_->touched.size() - blocks_->unheld.size());
}

BlockPool::Prefix BlockPool::find(std::span<const int32_t> tokens) const {
  Prefix prefix;
  const int blocks = blocks_for(static_cast<int>(tokens.size()));
  int needed = blocks;
  uint64_t before = 0;
  for (int index = 0; index < blocks - 1; ++index) {
    const auto block = blocks_->published.find(BlockContent(before, tokens, index));
    if (block == blocks_->published.end()) break;
    prefix.blocks.push_back(block->number);
    if (block->tables > 0) --needed;
    before = block->serial;
  }
  prefix.fits = needed <= available();
  return prefix;
}

BlockPool::Table BlockPool::share(Table blocks) {
  for (const int32_t number : blocks) hold(blocks_->touched[number]);
  return blocks;
}

bool BlockPool::grow(Table& table, int tokens) {
  const auto needed = blocks_for(tokens) - std::ssize(table);
  if (needed > available()) return false;
  for (int i = 0; i < needed; ++i) table.push_back(take().number);
  return true;
}

void BlockPool::publish(Table& table, int index, std::span<const int32_t> tokens) {
  Block& block = blocks_->touched[table[index]];
  block.content =
      BlockContent(index > 0 ? blocks_->touched[table[index - 1]].serial : 0, tokens, index);
  const auto [twin, is_new] = blocks_->published.insert(block);
  if (is_new) {
    block.serial = ++blocks_->last_serial;
  } else {
    hold(*twin);
    drop(block);
    table[index] = twin->number;
  }
}

// From the tail, which is thus evicted before the head that it cannot be found without.
void BlockPool::release(Table& table) {
  for (; !table.empty(); table.pop_back()) drop(blocks_->touched[table.back()]);
}

BlockPool::Block& BlockPool::take() {
  if (blocks_->unheld.empty()) blocks_->unheld.push_back(blocks_->add());
  Block& block = blocks_->unheld.front();
  if (block.serial != 0) blocks_->published.erase(blocks_->published.iterator_to(block));
  block.serial = 0;
  hold(block);
  return block;
}

void BlockPool::hold(Block& block) {
  if (block.tables++ == 0) blocks_->unheld.erase(blocks_->unheld.iterator_to(block));
}

void BlockPool::drop(Block& block) {
  if (--block.tables > 0) return;
  block.serial == 0 ? blocks_->unheld.push_front(block) : blocks_->unheld.push_back(block);
}

}  // namespace llmbench::engine
