#include "engine/text/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include <fmt/core.h>

#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/strings.h"
#include "engine/text/unicode.h"

namespace llmbench::engine::jinja {
namespace {

bool is_digit(unsigned char byte) {
  return std::isdigit(byte) != 0;
}

bool is_name_byte(unsigned char byte) {
  return std::isalnum(byte) != 0 || byte == '_';
}

// Jinja reads every line ending as \n, and drops the last.
std::string with_plain_newlines(std::string_view source) {
  std::string text = replace_text(source, "\r\n", "\n", -1);
  std::ranges::replace(text, '\r', '\n');
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      read_data();
      if (accept("{#")) {
        skip_comment();
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    add(Token::Kind::end, "the end of the template");
    return std::move(tokens_);
  }

 private:
  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  bool accept(std::string_view text) {
    return rest_.starts_with(text) && !take(text.size()).empty();
  }

  void skip_space() { take(rest_.size() - strip_left(rest_).size()); }

  void add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw Error(fmt::format("line {}: {}", line_, problem));
  }

  size_t next_tag() const {
    size_t at = rest_.find('{');
    while (at < rest_.size() - 1 && rest_.substr(at + 1, 1).find_first_of("{%#") != 0) {
      at = rest_.find('{', at + 1);
    }
    return at < rest_.size() - 1 ? at : rest_.size();
  }

  void read_data() {
    const bool starts_line = at_line_start_;
    std::string_view data = take(next_tag());
    const char sign = rest_.size() > 2 ? rest_[2] : ' ';
    if (sign == '-') {
      data = strip_right(data);
    } else if (sign != '+' && !rest_.empty() && !rest_.starts_with("{{")) {
      const size_t last_line = data.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && strip_left(data.substr(last_line)).empty()) {
        data = data.substr(0, last_line);
      }
    }
    if (!data.empty()) add(Token::Kind::data, data);
  }

  void skip_sign() {
    if (!accept("-")) accept("+");
  }

  // Takes `closer`, with its sign and the whitespace that goes with it.
  bool accept_closer(const std::string& closer) {
    const bool is_block = closer != "}}";
    if (accept("-" + closer)) {
      skip_space();
      return true;
    }
    if (is_block && accept("+" + closer)) return true;
    if (!accept(closer)) return false;
    if (is_block) accept("\n");
    return true;
  }

  void skip_comment() {
    skip_sign();
    while (!accept_closer("#}")) {
      if (take(1).empty()) fail("a comment is not closed");
    }
  }

  void read_tag() {
    const std::string closer = rest_.starts_with("{{") ? "}}" : "%}";
    add(Token::Kind::symbol, take(2));
    skip_sign();
    open_braces_ = 0;
    for (skip_space(); open_braces_ > 0 || !accept_closer(closer); skip_space()) {
      if (rest_.empty()) fail("a tag is not closed");
      read_token();
    }
    add(Token::Kind::symbol, closer);
  }

  size_t end_of_word(size_t start) const {
    return std::ranges::find_if_not(rest_.substr(start), is_name_byte) - rest_.begin();
  }

  void read_token() {
    if (rest_[0] == '\'' || rest_[0] == '"') return read_string();
    size_t size = end_of_word(0);
    if (is_digit(rest_[0])) {
      const bool fraction = size + 1 < rest_.size() && rest_[size] == '.' &&
                            is_digit(rest_[size + 1]) && tokens_.back().text != ".";
      return add(Token::Kind::number, take(fraction ? end_of_word(size + 1) : size));
    }
    if (size > 0) return add(Token::Kind::name, take(size));

    size = first_character(rest_).size();
    for (const char* pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(pair)) size = 2;
    }
    if (rest_[0] == '{') ++open_braces_;
    if (rest_[0] == '}') --open_braces_;
    add(Token::Kind::symbol, take(size));
  }

  void read_string() {
    const std::string_view quote = take(1);
    std::string value;
    while (!accept(quote)) {
      if (rest_.size() < 2) fail("a string is not closed");
      value += accept("\\") ? read_escape() : std::string(take(1));
    }
    add(Token::Kind::string, value);
  }

  std::string read_escape() {
    constexpr std::string_view letters = "abfnrtv\\'\"";
    constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
    const std::string_view letter = take(first_character(rest_).size());
    if (const size_t at = letters.find(letter); at != std::string_view::npos) return {meanings[at]};
    if (letter == "\n") return "";
    if (letter == "x") return read_code_point(2);
    if (letter == "u") return read_code_point(4);
    if (letter == "U") return read_code_point(8);
    const std::string escape = "\\" + std::string(letter);
    if (letter == "N" || letter.size() > 1 || is_digit(letter[0])) {
      unsupported(fmt::format("line {}: the escape {}", line_, escape));
    }
    return escape;
  }

  std::string read_code_point(size_t size) {
    const std::string_view digits = take(size);
    uint32_t code_point = 0;
    const auto parsed = std::from_chars(digits.begin(), digits.end(), code_point, 16);
    const auto character = encode_character(code_point);
    if (digits.size() < size || parsed.ptr != digits.end() || !character) {
      fail("an escape names no character");
    }
    return *character;
  }

  std::string_view rest_;
  int line_ = 1;
  bool at_line_start_ = true;
  int open_braces_ = 0;  // inside a dict, "}}" does not end the tag
  std::vector<Token> tokens_;
};

}  // namespace

Tokens::Tokens(std::string_view source) : tokens_(Lexer(with_plain_newlines(source)).run()) {}

const Token& Tokens::peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

const Token& Tokens::take() {
  const Token& token = peek();
  ++next_;
  return token;
}

bool Tokens::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) &&
         token.text == word;
}

bool Tokens::accept(std::string_view word) {
  if (!at(word)) return false;
  ++next_;
  return true;
}

void Tokens::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(fmt::format("'{}'", word));
}

std::string Tokens::expect_name() {
  if (peek().kind != Token::Kind::name) fail_expecting("a name");
  return take().text;
}

void Tokens::fail_expecting(std::string_view wanted) const {
  const Token& found = peek();
  throw Error(fmt::format(
      "line {}: expected {}, but found {}", found.line, wanted,
      found.kind == Token::Kind::end ? found.text : fmt::format("'{:.40}'", found.text)));
}

}  // namespace llmbench::engine::jinja
