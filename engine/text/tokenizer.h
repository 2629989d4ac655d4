#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/text/tokenizer_config.h"

namespace llmbench::engine {

// A Hugging Face `tokenizer.json`. Immutable, so any number of threads may share one.
class Tokenizer {
 public:
  // Throws std::runtime_error that names what is damaged or unsupported.
  static Tokenizer from_json(std::string_view json, const TokenizerConfig& config = {});

  // A copy without the added tokens from `vocab_size` on, which some files have although the model
  // does not. Encoding a text that holds one throws std::invalid_argument.
  Tokenizer within(int vocab_size) const;

  // Added tokens that appear in `text` are matched whole. `add_special_tokens` applies the
  // post-processor, which may prepend a BOS. Throws std::invalid_argument on invalid UTF-8.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const;

  // The raw bytes of a token, which need not be whole UTF-8. Empty for special tokens and for
  // ids outside the vocabulary.
  std::string_view bytes(TokenId token) const;

  // One more than the largest id.
  int size() const { return size_; }

  // Whether the token is "<0x0A>" or the like, in a vocabulary with byte fallback.
  bool is_fallback_byte(TokenId token) const;

  // Whether decoding drops a space at the very start, as SentencePiece does.
  bool strips_first_space() const;

  const SpecialTokens& special_tokens() const;

  // The id of the special token "eos_token".
  std::optional<TokenId> end_token() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
  int size_ = 0;
};

}  // namespace llmbench::engine
