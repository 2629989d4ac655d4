#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/operators.h"

namespace llmbench::engine::jinja {
namespace {

bool passes_plain_test(const std::string& name, const Value& input) {
  if (name == "defined") return !input.is<Undefined>();
  if (name == "undefined") return input.is<Undefined>();
  if (name == "none") return input.is<None>();
  if (name == "string") return input.is<Value::Text>();
  if (name == "mapping") return input.is<Value::Dict>();
  if (name == "boolean") return input.is<bool>();
  if (name == "true") return input.is<bool>() && input.truth();
  if (name == "false") return input.is<bool>() && !input.truth();
  if (name == "integer") return input.is<int64_t>();
  if (name == "number") return input.is_number();
  if (name == "float") return false;  // no value here is one
  if (name == "even") return input.integer() % 2 == 0;
  if (name == "odd") return input.integer() % 2 != 0;

  // To Jinja, anything with a length and an index is a sequence.
  const bool sequence = input.indexable() || input.is<Value::Text>() || input.is<Value::Dict>() ||
                        input.is<Undefined>();
  if (name == "iterable") return sequence || input.is<Value::List>() || input.is<Loop>();
  if (name == "sequence" && (sequence || !input.is<Value::List>())) return sequence;
  unsupported("the test '" + name + "' on " + input.description());
}

}  // namespace

bool passes_test(const std::string& name, const Value& input, const Arguments& arguments) {
  constexpr std::pair<std::string_view, std::string_view> comparisons[] = {
      {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
      {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};
  for (const auto& [word, symbol] : comparisons) {
    if (name != word && name != symbol) continue;
    if (arguments.positional.size() != 1) throw Error("the test '" + name + "' takes one argument");
    return apply_operator(symbol, input, arguments.positional[0]).truth();
  }
  const bool passes = passes_plain_test(name, input);
  arguments.bind(name, {});
  return passes;
}

}  // namespace llmbench::engine::jinja
