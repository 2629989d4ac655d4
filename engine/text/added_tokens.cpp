#include "engine/text/added_tokens.h"

namespace llmbench::engine {

void AddedTokens::add(std::string_view content, TokenId token) {
  size_t node = 0;
  for (const char byte : content) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  trie_[node].token = token;
}

std::vector<AddedTokens::Segment> AddedTokens::split(std::string_view text) const {
  std::vector<Segment> segments;
  size_t segment_start = 0;
  for (size_t start = 0; start < text.size();) {
    std::optional<TokenId> longest;
    size_t next_start = start + 1;
    const TrieNode* node = trie_.data();
    for (size_t at = start; at < text.size(); ++at) {
      const auto child = node->children.find(text[at]);
      if (child == node->children.end()) break;
      node = &trie_[child->second];
      if (node->token) {
        longest = node->token;
        next_start = at + 1;
      }
    }
    if (longest) {
      segments.push_back({text.substr(segment_start, start - segment_start), longest});
      segment_start = next_start;
    }
    start = next_start;
  }
  if (segment_start < text.size()) segments.push_back({text.substr(segment_start), std::nullopt});
  return segments;
}

}  // namespace llmbench::engine
