#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/text/tokenizer_spec.h"

namespace llmbench::engine {

// Byte-pair encoding of single words.
class Bpe {
 public:
  // Throws std::runtime_error if a merge uses or makes a token that is not in the vocabulary.
  explicit Bpe(const BpeSpec& spec);

  // Appends the tokens of `word`, in O(n log n). As in the tokenizers library, what cannot be
  // spelled is dropped if there is no unknown token, and its neighbours may then merge.
  void encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  struct Merge {
    int rank;
    TokenId result;
  };

  const Merge* find_merge(TokenId left, TokenId right) const;

  // What `word` is before any merge.
  std::vector<TokenId> spell(std::string_view word) const;

  bool byte_fallback_;
  bool ignore_merges_;
  std::optional<TokenId> unknown_;
  bool fuse_unknown_;
  TextStore words_text_;
  TokenIds words_;  // every token if merges are ignored; else, with byte fallback, the characters
  std::array<std::optional<TokenId>, 256> byte_tokens_;
  boost::unordered_flat_map<uint64_t, Merge> merges_;  // by pair of ids
};

}  // namespace llmbench::engine
