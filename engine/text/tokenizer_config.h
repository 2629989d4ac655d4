#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace llmbench::engine {

using TokenId = int32_t;

// Such as "bos_token" to "<s>".
using SpecialTokens = std::map<std::string, std::string>;

struct AddedToken {
  std::string content;
  TokenId id = 0;
  bool special = false;
  bool normalized = false;  // matched after normalisation rather than before
  bool lstrip = false;      // it swallows the whitespace before it
  bool rstrip = false;
};

// What transformers adds to a tokenizer.json from the files beside it.
struct TokenizerConfig {
  // Takes tokenizer_config.json and special_tokens_map.json, where the model has them. Throws
  // std::runtime_error that names the file.
  static TokenizerConfig parse(std::optional<std::string_view> config,
                               std::optional<std::string_view> special_tokens_map);

  SpecialTokens special_tokens;
  std::vector<AddedToken> added_tokens;  // by id
};

}  // namespace llmbench::engine
