#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/text/tokenizer.h"

namespace llmbench::engine {

// Tokens are spelled as in the file (see byte_alphabet.h).
struct BpeSpec {
  std::unordered_map<std::string, TokenId> vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  // the first is applied first
  bool ignore_merges = false;  // a word that is in the vocabulary is taken whole
};

struct AddedToken {
  std::string content;
  TokenId id;
  bool special;
  bool normalized;  // matched after normalisation rather than before
};

// What a tokenizer.json says, in the order in which encoding applies it.
struct TokenizerSpec {
  std::vector<AddedToken> added_tokens;
  bool nfc = false;
  std::vector<std::string> split_patterns;
  bool add_prefix_space = false;
  bool split_like_gpt2 = false;
  BpeSpec bpe;
  std::vector<TokenId> leading_tokens;
  std::vector<TokenId> trailing_tokens;
};

// Throws std::runtime_error on damage, and on any feature that the spec cannot express.
TokenizerSpec parse_tokenizer_spec(std::string_view json);

}  // namespace llmbench::engine
