#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "engine/text/byte_alphabet.h"
#include "engine/text/text_store.h"
#include "engine/text/tokenizer_config.h"

namespace llmbench::engine {

// SentencePiece's spelling of a space.
constexpr std::string_view space_mark = "\u2581";

using TokenIds = boost::unordered_flat_map<std::string_view, TokenId, std::hash<std::string_view>>;

// Tokens are spelled as in the file: see byte_alphabet.h, unless there is `byte_fallback`.
struct BpeSpec {
  struct Merge {
    std::string_view joined;
    size_t left_size;
  };

  // The token that stands for one byte, if the vocabulary has it.
  std::string spell_byte(int byte) const {
    return byte_fallback ? spell_fallback_byte(byte)
                         : spell_bytes(std::string{static_cast<char>(byte)});
  }

  TextStore spellings;  // what the views point into
  TokenIds vocabulary;
  std::deque<Merge> merges;    // the first is applied first
  bool ignore_merges = false;  // a word that is in the vocabulary is taken whole
  // As in SentencePiece: merges start from characters, and one that is no token becomes its bytes.
  bool byte_fallback = false;
  std::optional<TokenId> unknown;  // stands for what cannot be spelled
  bool fuse_unknown = false;       // one stands for a whole run
};

// Writes each space as a `space_mark`.
struct Metaspace {
  enum class Prepend { never, first, always };  // to which stretches between added tokens

  Prepend prepend;
  bool split;  // before each mark
};

// What a tokenizer.json says, in the order in which encoding applies it.
struct TokenizerSpec {
  std::vector<AddedToken> added_tokens;
  bool nfc = false;
  bool prepend_space_mark = false;  // this and the next are how older files do without Metaspace
  bool mark_spaces = false;
  std::optional<Metaspace> metaspace;
  std::vector<std::string> split_patterns;
  bool add_prefix_space = false;
  bool split_like_gpt2 = false;
  BpeSpec bpe;
  std::vector<TokenId> leading_tokens;
  std::vector<TokenId> trailing_tokens;
  bool strip_first_space = false;  // in decoding
};

// Throws std::runtime_error on damage, and on any feature that the spec cannot express.
TokenizerSpec parse_tokenizer_spec(std::string_view json, const TokenizerConfig& config);

}  // namespace llmbench::engine
