#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/text/tokenizer.h"

namespace llmbench::engine {

// Finds added tokens in text: the leftmost first, and the longest of those that start together.
class AddedTokens {
 public:
  // Text without added tokens, and the token that follows it, if any.
  struct Segment {
    std::string_view text;
    std::optional<TokenId> token;
  };

  void add(std::string_view content, TokenId token);

  std::vector<Segment> split(std::string_view text) const;

 private:
  struct TrieNode {
    std::unordered_map<char, size_t> children;
    std::optional<TokenId> token;
  };

  std::vector<TrieNode> trie_{1};  // the root comes first
};

}  // namespace llmbench::engine
