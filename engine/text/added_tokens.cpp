#include "engine/text/added_tokens.h"

#include <algorithm>

#include "engine/text/unicode.h"

namespace llmbench::engine {

void AddedTokens::add(std::string_view content, const AddedToken& token) {
  size_t node = 0;
  for (const char byte : content) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  trie_[node].token = token.id;
  trie_[node].lstrip = token.lstrip;
  trie_[node].rstrip = token.rstrip;
}

std::pair<const AddedTokens::TrieNode*, size_t> AddedTokens::match(std::string_view text) const {
  std::pair<const TrieNode*, size_t> longest{};
  const TrieNode* node = trie_.data();
  for (size_t at = 0; at < text.size(); ++at) {
    const auto child = node->children.find(text[at]);
    if (child == node->children.end()) break;
    node = &trie_[child->second];
    if (node->token) longest = {node, at + 1};
  }
  return longest;
}

std::vector<AddedTokens::Segment> AddedTokens::split(std::string_view text) const {
  std::vector<Segment> segments;
  size_t segment_start = 0;
  size_t spaces_end = 0;  // of the latest run that a token swallowed, so that none is read twice
  for (size_t at = 0; at < text.size();) {
    const auto [node, size] = match(text.substr(at));
    if (node == nullptr) {
      ++at;
      continue;
    }
    std::string_view before = text.substr(segment_start, at - std::min(at, segment_start));
    while (node->lstrip && !before.empty() && is_white_space(last_character(before))) {
      before.remove_suffix(last_character(before).size());
    }
    // As in the library, the search goes on from here, even through swallowed spaces.
    at += size;
    if (node->rstrip) spaces_end = std::max(spaces_end, at);
    while (node->rstrip && spaces_end < text.size()) {
      const std::string_view next = first_character(text.substr(spaces_end));
      if (!is_white_space(next)) break;
      spaces_end += next.size();
    }
    const size_t end = node->rstrip ? spaces_end : at;
    if (!node->lstrip || end > segment_start) segments.push_back({before, node->token});
    segment_start = end;
  }
  if (segment_start < text.size()) segments.push_back({text.substr(segment_start), std::nullopt});
  return segments;
}

}  // namespace llmbench::engine
