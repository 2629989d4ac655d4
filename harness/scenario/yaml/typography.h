#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace llmbench::harness::yaml {

// A character from a word processor or a web page that looks like syntax, or like nothing, and
// that YAML would take as part of a value.
struct Lookalike {
  std::string_view character;
  std::string complaint;
};

// `text` is unquoted: inside quotes, these characters mean what they say.
std::optional<Lookalike> find_lookalike(std::string_view text);

}  // namespace llmbench::harness::yaml
