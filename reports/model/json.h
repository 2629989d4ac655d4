// JSON as every file of a run folder uses it. A heavy header: include it in few places.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

namespace llmbench::reports {

using Json = nlohmann::ordered_json;

// Text from servers and traces need not be UTF-8. Bytes that are not become U+FFFD.
inline std::string to_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <typename T>
void put_optional(Json& object, const char* key, const std::optional<T>& value) {
  if (value) object[key] = *value;
}

template <typename T>
void get_optional(const Json& object, const char* key, std::optional<T>& value) {
  if (object.contains(key)) value = object.at(key).get<T>();
}

// Refuses deep nesting, on which copying a value would overflow the stack. nlohmann's own hook for
// that takes quadratic time.
inline Json parse_json(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '\\') ++at;
    if (byte == '"') quoted = !quoted;
    if (quoted) continue;
    if (byte == '[' || byte == '{') ++depth;
    if (byte == ']' || byte == '}') --depth;
    if (depth > 128) throw std::runtime_error("the JSON is nested too deeply");
  }
  return Json::parse(text);
}

}  // namespace llmbench::reports
