#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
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

  // `content` is the token as it appears in the text, which may be normalised.
  void add(std::string_view content, const AddedToken& token);

  std::vector<Segment> split(std::string_view text) const;

 private:
  struct TrieNode {
    std::unordered_map<char, size_t> children;
    std::optional<TokenId> token;
    bool lstrip = false;
    bool rstrip = false;
  };

  // The longest token that `text` starts with, and its size; or null.
  std::pair<const TrieNode*, size_t> match(std::string_view text) const;

  std::vector<TrieNode> trie_{1};  // the root comes first
};

}  // namespace llmbench::engine
