#include "engine/text/jinja/parser.h"

#include <fmt/core.h>

#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/expression_parser.h"
#include "engine/text/jinja/limits.h"
#include "engine/text/unicode.h"

namespace llmbench::engine::jinja {
namespace {

// Where a statement stands, which decides what it may be.
enum class Place { top, loop_body, other_scope };

class StatementParser {
  using enum Statement::Kind;

 public:
  explicit StatementParser(std::string_view source) : tokens_(source) {}

  Block whole() {
    Block result = block(Place::top);
    if (tokens_.peek().kind != Token::Kind::end) tokens_.fail_expecting("a statement");
    return result;
  }

 private:
  // Reads up to the name of a tag that continues or ends the enclosing statement.
  Block block(Place place) {
    const Descent descent(depth_);
    Block result;
    while (tokens_.peek().kind != Token::Kind::end) {
      if (tokens_.accept("{%")) {
        if (tokens_.at("elif") || tokens_.at("else") || tokens_.peek().text.starts_with("end"))
          break;
        result.push_back(statement(place));
        tokens_.expect("%}");
        continue;
      }
      auto& printed = result.emplace_back(Statement{print}).expressions;
      if (tokens_.accept("{{")) {
        printed.push_back(parse_expression(tokens_));
        tokens_.expect("}}");
      } else {
        printed.push_back({Expression::Kind::literal, "", Value::of_text(tokens_.take().text)});
      }
    }
    return result;
  }

  void add_body(Statement& to, Place place) {
    tokens_.accept(":");
    tokens_.expect("%}");
    to.blocks.push_back(block(place));
  }

  Statement statement(Place place) {
    const int line = tokens_.peek().line;
    const std::string tag = tokens_.expect_name();
    if (tag == "if") return if_statement(place);
    if (tag == "for") return for_statement();
    if (tag == "set") return set_statement();
    if (tag == "generation") return generation_statement();
    if (tag == "macro" && place == Place::top) return macro_statement();
    if (tag == "break" && place == Place::loop_body) return {stop};
    if (tag == "continue" && place == Place::loop_body) return {proceed};
    const bool misplaced = tag == "macro" || tag == "break" || tag == "continue";
    unsupported(
        fmt::format("line {}: the tag '{}'{}", line, tag, misplaced ? " in this place" : ""));
  }

  Statement if_statement(Place place) {
    Statement result{branch};
    do {
      result.expressions.push_back(parse_unconditional_expression(tokens_));
      add_body(result, place);
    } while (tokens_.accept("elif"));
    if (tokens_.accept("else")) add_body(result, place);
    tokens_.expect("endif");
    return result;
  }

  std::vector<std::string> targets() {
    const bool enclosed = tokens_.accept("(");
    std::vector<std::string> names{tokens_.expect_name()};
    while (tokens_.accept(",")) names.push_back(tokens_.expect_name());
    if (enclosed) tokens_.expect(")");
    return names;
  }

  Statement for_statement() {
    Statement result{.kind = loop, .names = targets()};
    tokens_.expect("in");
    result.expressions.push_back(parse_unconditional_expression(tokens_));
    if (tokens_.accept("if")) result.expressions.push_back(parse_expression(tokens_));
    add_body(result, Place::loop_body);
    if (tokens_.accept("else")) add_body(result, Place::other_scope);
    tokens_.expect("endfor");
    return result;
  }

  Statement set_statement() {
    Statement result{assign};
    if (tokens_.at(".", 1)) {
      result.owner = tokens_.expect_name();
      tokens_.expect(".");
      result.names = {tokens_.expect_name()};
    } else {
      result.names = targets();
    }
    if (tokens_.accept("=")) {
      result.expressions.push_back(parse_expression(tokens_));
    } else {
      add_body(result, Place::other_scope);
      tokens_.expect("endset");
    }
    return result;
  }

  // transformers' own tag, which marks the assistant's text for training.
  Statement generation_statement() {
    Statement result{scope};
    add_body(result, Place::other_scope);
    tokens_.expect("endgeneration");
    return result;
  }

  Statement macro_statement() {
    Statement result{.kind = macro, .owner = tokens_.expect_name()};
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!result.names.empty()) tokens_.expect(",");
      result.names.push_back(tokens_.expect_name());
      if (!tokens_.at("=") && result.expressions.empty()) continue;
      tokens_.expect("=");
      result.expressions.push_back(parse_expression(tokens_));
    }
    add_body(result, Place::other_scope);
    tokens_.expect("endmacro");
    return result;
  }

  Tokens tokens_;
  int depth_ = 0;
};

}  // namespace

Block parse_template(std::string_view source) {
  if (source.size() > max_source_bytes) {
    throw Refusal(fmt::format("it is longer than {} MiB", max_source_bytes >> 20));
  }
  if (!is_valid_utf8(source)) throw Error("it is not valid UTF-8");
  return StatementParser(source).whole();
}

}  // namespace llmbench::engine::jinja
