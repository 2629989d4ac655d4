#include "engine/text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>

#include "engine/text/jinja/limits.h"

namespace llmbench::engine::jinja {
namespace {

using Operands = std::vector<Expression>;

// Unlike a braced list, this does not copy whole trees.
template <typename... Parts>
Operands operands_of(Parts... parts) {
  Operands operands;
  (operands.push_back(std::move(parts)), ...);
  return operands;
}

Expression node(Expression::Kind kind, std::string name, Operands operands = {}) {
  Expression result{.kind = kind, .name = std::move(name), .operands = std::move(operands)};
  for (const Expression& operand : result.operands) {
    result.height = std::max(result.height, operand.height + 1);
  }
  check_depth(result.height);
  return result;
}

Expression named_node(Expression::Kind kind, const std::string& name, Operands operands = {}) {
  Expression result = node(kind, name, std::move(operands));
  result.value = Value::of_text(name);
  return result;
}

Expression constant(Value value) {
  return {.kind = Expression::Kind::literal, .value = std::move(value)};
}

// One function for each of Jinja's levels of precedence, from the loosest.
class ExpressionParser {
  using enum Expression::Kind;

 public:
  explicit ExpressionParser(Tokens& tokens) : tokens_(tokens) {}

  Expression expression() {
    const Descent descent(depth_);
    Expression result = disjunction();
    while (tokens_.accept("if")) {
      Expression condition = disjunction();
      Expression otherwise = tokens_.accept("else") ? expression() : constant(Value());
      result = node(conditional, "",
                    operands_of(std::move(condition), std::move(result), std::move(otherwise)));
    }
    return result;
  }

  Expression disjunction() { return chain(logical, {"or"}, &ExpressionParser::conjunction); }

 private:
  using Words = std::initializer_list<std::string_view>;

  bool at_any(Words words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return tokens_.at(word); });
  }

  Expression chain(Expression::Kind kind, Words operators, Expression (ExpressionParser::*side)()) {
    Expression left = (this->*side)();
    while (at_any(operators)) {
      const std::string& name = tokens_.take().text;
      left = node(kind, name, operands_of(std::move(left), (this->*side)()));
    }
    return left;
  }

  Expression conjunction() { return chain(logical, {"and"}, &ExpressionParser::inversion); }

  Expression inversion() {
    if (!tokens_.accept("not")) return comparison();
    const Descent descent(depth_);
    return node(negation, "", operands_of(inversion()));
  }

  Expression comparison() {
    Expression left = sum();
    for (bool chained = false;; chained = true) {
      const bool negated = tokens_.at("in", 1) && tokens_.accept("not");
      if (!at_any({"==", "!=", "<", "<=", ">", ">=", "in"})) return left;
      const std::string& name = tokens_.take().text;
      left = node(binary, name, operands_of(std::move(left), sum()));
      if (negated) left = node(negation, "", operands_of(std::move(left)));
      if (chained) left = node(refused, "a chain of comparisons");
    }
  }

  Expression sum() { return chain(binary, {"+", "-"}, &ExpressionParser::concatenation); }
  Expression concatenation() { return chain(binary, {"~"}, &ExpressionParser::product); }
  Expression product() { return chain(binary, {"*", "/", "//", "%"}, &ExpressionParser::power); }
  Expression power() { return chain(binary, {"**"}, &ExpressionParser::filtered); }

  Expression filtered() {
    Expression result = signed_operand();
    while (true) {
      if (tokens_.accept("|")) {
        const std::string name = tokens_.expect_name();
        result = node(filter, name, with_arguments(std::move(result)));
      } else if (tokens_.accept("is")) {
        result = tested(std::move(result));
      } else {
        return result;
      }
    }
  }

  Expression tested(Expression input) {
    const bool negated = tokens_.accept("not");
    const std::string name = tokens_.expect_name();
    const bool bare_argument = tokens_.peek().kind == Token::Kind::symbol
                                   ? at_any({"[", "{"})
                                   : !at_any({"else", "or", "and"});
    Expression result = node(test, name,
                             bare_argument ? operands_of(std::move(input), postfixed())
                                           : with_arguments(std::move(input)));
    return negated ? node(negation, "", operands_of(std::move(result))) : std::move(result);
  }

  Expression signed_operand() {
    if (!at_any({"-", "+"})) return postfixed();
    const Descent descent(depth_);
    const std::string& sign = tokens_.take().text;
    return node(binary, sign, operands_of(constant(Value::of_integer(0)), signed_operand()));
  }

  Expression postfixed() {
    Expression result = primary();
    while (true) {
      if (tokens_.at("(")) {
        result = node(call, "", with_arguments(std::move(result)));
      } else if (tokens_.accept("[")) {
        result = subscript(std::move(result));
      } else if (!tokens_.accept(".")) {
        return result;
      } else if (tokens_.peek().kind == Token::Kind::number) {
        result = node(item, "", operands_of(std::move(result), number()));
      } else {
        result = named_node(attribute, tokens_.expect_name(), operands_of(std::move(result)));
      }
    }
  }

  Expression subscript(Expression object) {
    const auto bound = [&] { return at_any({":", "]"}) ? constant(Value(None())) : expression(); };
    Operands operands = operands_of(std::move(object));
    operands.push_back(tokens_.at("]") ? expression() : bound());
    const bool is_slice = tokens_.accept(":");
    if (is_slice) {
      operands.push_back(bound());
      operands.push_back(tokens_.accept(":") ? bound() : constant(Value(None())));
    }
    tokens_.expect("]");
    return node(is_slice ? slice : item, "", std::move(operands));
  }

  template <typename Read>
  void read_until(std::string_view closer, Read read) {
    while (!tokens_.accept(closer)) {
      read();
      if (!tokens_.accept(",")) return tokens_.expect(closer);
    }
  }

  // `first`, and the arguments in parentheses if any follow.
  Operands with_arguments(Expression first) {
    Operands operands = operands_of(std::move(first));
    if (!tokens_.accept("(")) return operands;
    read_until(")", [&] {
      const bool unpacked = tokens_.accept("*") || tokens_.accept("**");
      const std::string keyword = tokens_.at("=", 1) ? tokens_.expect_name() : "";
      if (!keyword.empty()) tokens_.expect("=");
      operands.push_back(expression());
      if (unpacked) operands.back() = node(refused, "unpacking arguments");
      operands.back().keyword = keyword;
    });
    return operands;
  }

  Expression primary() {
    const Token::Kind kind = tokens_.peek().kind;
    if (kind == Token::Kind::name) return word();
    if (kind == Token::Kind::number) return number();
    if (kind == Token::Kind::string) {
      std::string text;
      while (tokens_.peek().kind == Token::Kind::string) text += tokens_.take().text;
      return constant(Value::of_text(text));
    }

    Operands items;
    const auto read_item = [&] { items.push_back(expression()); };
    if (tokens_.accept("[")) {
      read_until("]", read_item);
      return node(list, "", std::move(items));
    }
    if (tokens_.accept("{")) {
      read_until("}", [&] {
        read_item();
        tokens_.expect(":");
        read_item();
      });
      return node(dict, "", std::move(items));
    }
    if (!tokens_.accept("(")) tokens_.fail_expecting("an expression");
    bool has_comma = false;
    read_until(")", [&] {
      read_item();
      has_comma |= tokens_.at(",");
    });
    return has_comma || items.empty() ? node(tuple, "", std::move(items)) : std::move(items[0]);
  }

  Expression word() {
    const std::string& name = tokens_.take().text;
    if (name == "true" || name == "True") return constant(Value::of_bool(true));
    if (name == "false" || name == "False") return constant(Value::of_bool(false));
    if (name == "none" || name == "None") return constant(Value(None()));
    for (const char* special : {"self", "varargs", "kwargs", "caller"}) {
      if (name == special) return node(refused, "the variable '" + name + "'");
    }
    return named_node(variable, name);
  }

  Expression number() {
    const std::string_view digits = tokens_.take().text;
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error == std::errc() && end == digits.end()) return constant(Value::of_integer(value));
    return node(refused, "the number " + std::string(digits));
  }

  Tokens& tokens_;
  int depth_ = 0;
};

}  // namespace

Expression parse_expression(Tokens& tokens) {
  return ExpressionParser(tokens).expression();
}

Expression parse_unconditional_expression(Tokens& tokens) {
  return ExpressionParser(tokens).disjunction();
}

}  // namespace llmbench::engine::jinja
