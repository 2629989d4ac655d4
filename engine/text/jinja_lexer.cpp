#include "engine/text/jinja_lexer.h"

#include <algorithm>
#include <cctype>

namespace llmbench::engine {
namespace {

using enum JinjaToken::Kind;

bool is_name_character(unsigned char character) {
  return std::isalnum(character) != 0 || character == '_';
}

// Each step returns false where the source cannot be reduced.
class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::optional<std::vector<JinjaToken>> run() {
    if (rest_.ends_with('\n')) rest_.remove_suffix(1);  // Jinja drops one
    while (!rest_.empty()) {
      skip_space_before_tag();
      if (!read_tag()) return std::nullopt;
    }
    return std::move(tokens_);
  }

 private:
  bool accept(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view after(std::string_view characters) const {
    return rest_.substr(std::min(rest_.find_first_not_of(characters), rest_.size()));
  }

  std::string_view after_space() const { return after(" \t\n"); }

  void skip_space_before_tag() {
    if (after_space().starts_with("{%-") || after_space().starts_with("{{-")) {
      rest_ = after_space();
    } else if (at_line_start_ && after(" \t").starts_with("{%")) {
      rest_ = after(" \t");
    }
  }

  bool read_tag() {
    const bool is_block = accept("{%");
    if (!is_block && !accept("{{")) return false;
    const std::string close = is_block ? "%}" : "}}";
    tokens_.push_back({syntax, is_block ? "{%" : "{{"});
    accept("-");
    while (true) {
      rest_ = after_space();
      if (accept("-" + close)) {
        rest_ = after_space();
        break;
      }
      if (accept(close)) {
        at_line_start_ = is_block && accept("\n");
        break;
      }
      if (rest_.empty() || !read_token()) return false;
    }
    tokens_.push_back({syntax, close});
    return true;
  }

  bool read_token() {
    if (rest_[0] == '\'' || rest_[0] == '"') return read_string();
    const size_t name_size = std::ranges::find_if_not(rest_, is_name_character) - rest_.begin();
    tokens_.push_back({syntax, std::string(rest_.substr(0, std::max<size_t>(name_size, 1)))});
    return accept(tokens_.back().text);
  }

  bool read_string() {
    // A tag's opening precedes every '+', so there is a token before it.
    if (tokens_.back() == JinjaToken{syntax, "+"} && tokens_.end()[-2].kind == string) {
      tokens_.pop_back();
    } else {
      tokens_.push_back({string, ""});
    }
    std::string& value = tokens_.back().text;

    const std::string_view quote = rest_.substr(0, 1);
    rest_.remove_prefix(1);
    while (!accept(quote)) {
      if (accept("\\n")) {
        value += '\n';
        continue;
      }
      const bool escaped = accept("\\");
      if (rest_.empty() || rest_[0] == '\r') return false;  // Jinja rewrites line endings
      if (escaped && rest_[0] != '\\' && rest_[0] != '\'' && rest_[0] != '"') return false;
      value += rest_[0];
      rest_.remove_prefix(1);
    }
    return true;
  }

  std::string_view rest_;
  bool at_line_start_ = true;
  std::vector<JinjaToken> tokens_;
};

}  // namespace

std::optional<std::vector<JinjaToken>> lex_jinja(std::string_view source) {
  return Lexer(source).run();
}

}  // namespace llmbench::engine
