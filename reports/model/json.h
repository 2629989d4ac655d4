// JSON as every file of a run folder uses it. A heavy header: include it in few places.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

namespace llmbench::reports {

using Json = nlohmann::ordered_json;

// Text from servers and traces need not be UTF-8. Bytes that are not become U+FFFD.
inline std::string to_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

// Refuses deep nesting, on which copying a value would overflow the stack.
template <typename Input>
Json parse_json(Input&& input) {
  return Json::parse(std::forward<Input>(input), [](int depth, Json::parse_event_t, const Json&) {
    if (depth > 128) throw std::runtime_error("the JSON is nested too deeply");
    return true;
  });
}

}  // namespace llmbench::reports
