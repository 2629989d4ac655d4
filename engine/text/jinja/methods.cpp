#include <algorithm>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/limits.h"
#include "engine/text/jinja/strings.h"

namespace llmbench::engine::jinja {
namespace {

const std::string* optional_text(const Value& value) {
  return value.is<Undefined>() || value.is<None>() ? nullptr : &value.text();
}

int64_t optional_count(const Value& value) {
  return value.is<Undefined>() ? -1 : value.integer();
}

Value call_string_method(const std::string& name, const std::string& text,
                         const Arguments& arguments) {
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    const Items given = arguments.bind(name, {"chars"});
    std::string_view rest = text;
    if (name != "rstrip") rest = strip_left(rest, optional_text(given[0]));
    if (name != "lstrip") rest = strip_right(rest, optional_text(given[0]));
    return Value::of_text(rest);
  }
  if (name == "startswith" || name == "endswith") {
    const Items given = arguments.bind(name, {"affix"});
    const auto matches = [&](const Value& affix) {
      return name == "startswith" ? text.starts_with(affix.text()) : text.ends_with(affix.text());
    };
    return Value::of_bool(
        std::ranges::any_of(given[0].indexable() ? given[0].iterate() : given, matches));
  }
  if (name == "split") {
    const Items given = arguments.bind(name, {"sep", "maxsplit"});
    Items parts;
    for (const auto part : split_text(text, optional_text(given[0]), optional_count(given[1]))) {
      parts.push_back(Value::of_text(part));
    }
    return Value::of_items(std::move(parts));
  }
  if (name == "replace") {
    const Items given = arguments.bind(name, {"old", "new", "count"});
    return Value::of_text(
        replace_text(text, given[0].text(), given[1].text(), optional_count(given[2])));
  }
  if (name == "join") {
    std::string result;
    std::string_view joint;
    for (const Value& item : arguments.bind(name, {"iterable"})[0].iterate()) {
      append(result, std::exchange(joint, text));
      append(result, item.text());
    }
    return Value::of_text(result);
  }
  constexpr std::pair<std::string_view, Case> cases[] = {{"lower", Case::lower},
                                                         {"upper", Case::upper},
                                                         {"capitalize", Case::capitalize},
                                                         {"title", Case::title}};
  for (const auto& [method, to] : cases) {
    if (name != method) continue;
    arguments.bind(name, {});
    return Value::of_text(change_case(text, to));
  }
  unsupported("the method '" + name + "' of a string");
}

Value call_dict_method(const std::string& name, const Value& dict, const Arguments& arguments) {
  if (name == "get") {
    const Items given = arguments.bind(name, {"key", "default"});
    if (const Value* found = dict.find(given[0])) return *found;
    return arguments.positional.size() > 1 ? given[1] : Value(None());
  }
  if (name != "items" && name != "keys" && name != "values") {
    unsupported("the method '" + name + "' of a dict");
  }
  arguments.bind(name, {});
  Items items;
  for (const auto& [key, value] : (*dict.get<Value::Dict>())->entries) {
    items.push_back(name == "keys"     ? key
                    : name == "values" ? value
                                       : Value::of_items({key, value}, SequenceKind::tuple));
  }
  return Value::of_items(std::move(items), SequenceKind::view);
}

}  // namespace

Value call_method(const std::string& name, const Value& object, const Arguments& arguments) {
  if (object.is<Value::Text>()) return call_string_method(name, object.text(), arguments);
  if (object.is<Value::Dict>()) return call_dict_method(name, object, arguments);
  const std::string method = "the method '" + name + "' of " + object.description();
  if (object.is<Undefined>() || object.is<None>()) throw Error("cannot call " + method);
  unsupported(method);
}

}  // namespace llmbench::engine::jinja
