// JSON as every file of a run folder uses it. A heavy header: include it in few places.
#pragma once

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

// Refuses deep nesting, on which copying a value would overflow the stack. nlohmann's own hook for
// that takes quadratic time.
inline Json parse_json(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; (at = text.find_first_of("\"[]{}", at)) != std::string_view::npos; ++at) {
    if (text[at] == '"') {
      while (++at < text.size() && text[at] != '"') at += text[at] == '\\' ? 1 : 0;
    } else if ((depth += text[at] == '[' || text[at] == '{' ? 1 : -1) > 128) {
      throw std::runtime_error("the JSON is nested too deeply");
    }
  }
  return Json::parse(text);
}

}  // namespace llmbench::reports
