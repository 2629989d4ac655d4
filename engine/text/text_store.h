#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace llmbench::engine {

// Holds many short strings with no allocation for each. Its views survive a move of the store.
class TextStore {
 public:
  TextStore() = default;
  TextStore(TextStore&&) = default;
  TextStore& operator=(TextStore&&) = default;

  std::string_view keep(std::string_view text) {
    constexpr size_t block_size = 64 << 10;
    if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < text.size()) {
      blocks_.emplace_back().reserve(std::max(block_size, text.size()));
    }
    std::vector<char>& block = blocks_.back();
    block.insert(block.end(), text.begin(), text.end());
    return {block.data() + block.size() - text.size(), text.size()};
  }

 private:
  std::vector<std::vector<char>> blocks_;
};

}  // namespace llmbench::engine
