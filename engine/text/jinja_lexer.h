#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace llmbench::engine {

struct JinjaToken {
  enum class Kind { syntax, string };

  Kind kind;
  std::string text;  // a name, a number, a symbol or a tag's delimiter; or a string's value

  bool operator==(const JinjaToken&) const = default;
};

// Reduces a template to a form that ignores layout, quoting and how strings are split over `+`, so
// that it can be compared with known ones. Whitespace follows transformers' settings (trim_blocks,
// lstrip_blocks). Nothing if the template is malformed or prints text from outside its tags.
std::optional<std::vector<JinjaToken>> lex_jinja(std::string_view source);

}  // namespace llmbench::engine
