#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace llmbench::engine {

// Cuts text before and after every match of a regular expression.
class Splitter {
 public:
  // `pattern` is in Oniguruma's syntax, as in tokenizer.json. Throws std::runtime_error if it is
  // invalid, or uses a construct that PCRE2 would read differently.
  explicit Splitter(std::string_view pattern);

  // Each text must be valid UTF-8. No piece is empty, and together they are the texts.
  std::vector<std::string_view> split(std::span<const std::string_view> texts) const;

 private:
  struct Regex;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace llmbench::engine
