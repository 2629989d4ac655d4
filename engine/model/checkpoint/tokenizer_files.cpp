#include "engine/model/checkpoint/tokenizer_files.h"

#include <algorithm>
#include <stdexcept>

namespace llmbench::engine {

Tokenizer read_tokenizer(const ModelFiles& files) {
  if (!files.find("tokenizer.json") && files.find("tokenizer.model")) {
    throw std::runtime_error(files.location() + ": " + sentencepiece_refusal);
  }
  const ModelFile file = files.read("tokenizer.json");
  const auto config = files.find("tokenizer_config.json");
  const auto map = files.find("special_tokens_map.json");
  const auto bytes = [](const std::optional<ModelFile>& found) {
    return found ? std::optional(found->bytes) : std::nullopt;
  };
  try {
    return Tokenizer::from_json(file.bytes, TokenizerConfig::parse(bytes(config), bytes(map)));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(files.location() + ": " + error.what());
  }
}

std::vector<TokenId> end_tokens(std::vector<TokenId> configured, const Tokenizer& tokenizer) {
  const std::optional<TokenId> own = tokenizer.end_token();
  if (own && std::ranges::count(configured, *own) == 0) configured.push_back(*own);
  return configured;
}

}  // namespace llmbench::engine
