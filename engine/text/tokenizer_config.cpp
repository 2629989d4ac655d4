#include "engine/text/tokenizer_config.h"

#include <algorithm>

#include "engine/text/tokenizer_json.h"

namespace llmbench::engine {
namespace {

using namespace tokenizer_json;

// What transformers' classes take for a token that the files do not mention.
SpecialTokens defaults_of_class(const std::string& name) {
  constexpr const char* end = "<|endoftext|>";
  SpecialTokens llama{{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  if (name.starts_with("LlamaTokenizer") || name.starts_with("BloomTokenizer")) return llama;
  if (name.starts_with("Qwen2Tokenizer")) {
    return {{"eos_token", end}, {"pad_token", end}, {"unk_token", end}};
  }
  if (name.starts_with("GPT2Tokenizer")) {
    return {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}};
  }
  return {};
}

void read_special_tokens(const Json& file, SpecialTokens& tokens) {
  for (const auto& [key, value] : file.get_ref<const Json::object_t&>()) {
    if (!key.ends_with("_token") || value.is_boolean()) continue;  // such as add_bos_token
    if (value.is_null()) {
      tokens.erase(key);
    } else {
      tokens[key] = value.is_object() ? text(value, "content") : text(file, key.c_str());
    }
  }
}

template <typename Read>
void read_object(const std::string& name, std::optional<std::string_view> json, Read read) try {
  if (!json) return;
  const Json file = Json::parse(*json);
  if (!file.is_object()) throw std::runtime_error("expected a JSON object");
  read(file);
} catch (const Json::exception& error) {
  throw std::runtime_error(name + ": damaged: " + error.what());
} catch (const std::runtime_error& error) {
  throw std::runtime_error(name + ": " + error.what());
}

}  // namespace

TokenizerConfig TokenizerConfig::parse(std::optional<std::string_view> config,
                                       std::optional<std::string_view> special_tokens_map) {
  TokenizerConfig result;
  read_object("tokenizer_config.json", config, [&](const Json& file) {
    result.special_tokens = defaults_of_class(text(file, "tokenizer_class"));
    read_special_tokens(file, result.special_tokens);
    if (!has(file, "added_tokens_decoder")) return;
    special_tokens_map.reset();  // transformers reads it only beside older files
    for (const auto& [id, entry] :
         file.at("added_tokens_decoder").get_ref<const Json::object_t&>()) {
      result.added_tokens.push_back(read_added_token(entry, Json::parse(id)));
    }
  });
  read_object("special_tokens_map.json", special_tokens_map,
              [&](const Json& file) { read_special_tokens(file, result.special_tokens); });
  std::ranges::sort(result.added_tokens, {}, &AddedToken::id);
  return result;
}

}  // namespace llmbench::engine
