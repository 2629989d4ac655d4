#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace llmbench::engine::jinja {

struct Token {
  // `data` is text outside the tags. The tags' delimiters are symbols.
  enum class Kind { data, name, string, number, symbol, end };

  Kind kind;
  std::string text;  // for a string, its value
  int line;
};

// A template's tokens, in order. Whitespace is removed as under transformers' settings, trim_blocks
// and lstrip_blocks.
class Tokens {
 public:
  // Throws Error if the source is malformed.
  explicit Tokens(std::string_view source);

  // Past the last token, both give one of the kind `end`.
  const Token& peek(size_t ahead = 0) const;
  const Token& take();

  // `word` is a name or a symbol.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();

  [[noreturn]] void fail_expecting(std::string_view wanted) const;

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace llmbench::engine::jinja
