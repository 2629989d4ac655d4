#pragma once

#include <stdexcept>
#include <string>

#include <nlohmann/json.hpp>

#include "engine/text/tokenizer_config.h"

// What the readers of a tokenizer's files share. Null counts as absent.
namespace llmbench::engine::tokenizer_json {

using Json = nlohmann::json;

// Far above any real vocabulary. It bounds the tables that are indexed by id.
constexpr uint64_t max_token_id = 1 << 22;

[[noreturn]] inline void refuse(const std::string& feature) {
  throw std::runtime_error(feature + " is not supported");
}

inline bool has(const Json& object, const char* key) {
  return object.contains(key) && !object.at(key).is_null();
}

inline bool flag(const Json& object, const char* key, bool fallback = false) {
  if (!has(object, key)) return fallback;
  if (object.at(key).is_boolean()) return object.at(key).get<bool>();
  throw std::runtime_error(std::string(key) + " must be true or false");
}

inline std::string text(const Json& object, const char* key, const char* fallback = "") {
  if (!has(object, key)) return fallback;
  if (object.at(key).is_string()) return object.at(key).get<std::string>();
  throw std::runtime_error(std::string(key) + " must be a string");
}

inline TokenId token_id(const Json& id, std::string_view token) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() > max_token_id) {
    throw std::runtime_error("token '" + std::string(token) + "' has an invalid id");
  }
  return id.get<TokenId>();
}

inline AddedToken read_added_token(const Json& entry, const Json& id) {
  const std::string content = text(entry, "content");
  if (content.empty()) throw std::runtime_error("an added token is empty");
  if (flag(entry, "single_word")) refuse("single_word on added token '" + content + "'");
  return {content,
          token_id(id, content),
          flag(entry, "special"),
          flag(entry, "normalized"),
          flag(entry, "lstrip"),
          flag(entry, "rstrip")};
}

}  // namespace llmbench::engine::tokenizer_json
