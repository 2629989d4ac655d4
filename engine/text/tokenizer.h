#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace llmbench::engine {

using TokenId = int32_t;

// A Hugging Face `tokenizer.json`. Immutable, so any number of threads may share one.
class Tokenizer {
 public:
  // Throws std::runtime_error that names what is damaged or unsupported.
  static Tokenizer from_json(std::string_view json);

  // Added tokens that appear in `text` are matched whole. `add_special_tokens` applies the
  // post-processor, which may prepend a BOS. Throws std::invalid_argument on invalid UTF-8.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const;

  // The raw bytes of a token, which need not be whole UTF-8. Empty for special tokens and for
  // ids outside the vocabulary.
  std::string_view bytes(TokenId token) const;

  // One more than the largest id.
  int size() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace llmbench::engine
