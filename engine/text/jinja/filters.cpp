
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/strings.h"

namespace llmbench::engine::jinja {
namespace {

Value as_text(const Value& value) {
  return value.is<Value::Text>() ? value : Value::of_text(value.printed());
}

// Follows a path such as "function.name" or "parts.0".
Value follow_path(Value item, const Value& path) {
  if (!path.is<Value::Text>()) return get_item(item, path);
  const std::string dot = ".";
  for (const std::string_view part : split_text(path.text(), &dot, -1)) {
    const bool is_index = !part.empty() && part.size() < 10 &&
                          part.find_first_not_of("0123456789") == std::string_view::npos;
    item = get_item(
        item, is_index ? Value::of_integer(std::stoi(std::string(part))) : Value::of_text(part));
  }
  return item;
}

Value take_first(Arguments& arguments, const std::string& filter) {
  if (arguments.positional.empty()) throw Error("the filter '" + filter + "' needs an argument");
  Value first = arguments.positional.front();
  arguments.positional.erase(arguments.positional.begin());
  return first;
}

// Unlike a loop, the filters that make generators take anything false as empty.
Items items_if_true(const Value& input) {
  return input.truth() ? input.iterate() : Items();
}

// select, reject, selectattr and rejectattr.
Value select_items(const std::string& name, const Value& input, Arguments arguments) {
  const bool by_attribute = name.ends_with("attr");
  const Value path = by_attribute ? take_first(arguments, name) : Value();
  const std::string test = arguments.positional.empty() ? "" : take_first(arguments, name).text();
  Items items = items_if_true(input);
  std::erase_if(items, [&](const Value& item) {
    const Value subject = by_attribute ? follow_path(item, path) : item;
    const bool passes = test.empty() ? subject.truth() : passes_test(test, subject, arguments);
    return passes != name.starts_with("select");
  });
  return Value::of_items(std::move(items), SequenceKind::generator);
}

Value map_items(const Value& input, Arguments arguments) {
  Items items = items_if_true(input);
  if (arguments.positional.empty()) {
    const Value path = arguments.bind("map", {"attribute"})[0];
    if (path.is<Undefined>()) throw Error("the filter 'map' needs an argument");
    for (Value& item : items) item = follow_path(item, path);
  } else {
    const std::string filter = take_first(arguments, "map").text();
    if (filter == "map") unsupported("map('map')");
    for (Value& item : items) item = apply_filter(filter, item, arguments);
  }
  return Value::of_items(std::move(items), SequenceKind::generator);
}

Value join_items(const Value& input, const Arguments& arguments) {
  const Items given = arguments.bind("join", {"d", "attribute"});
  Items items = input.iterate();
  for (Value& item : items) {
    item = as_text(given[1].is<Undefined>() ? item : follow_path(item, given[1]));
  }
  return call_method("join", as_text(given[0]), {{Value::of_items(std::move(items))}});
}

// Jinja starts words at other places than Python's method does, so only one word is taken.
Value title_of_word(const std::string& word) {
  if (word.find_first_of("-({[< \t\n\v\f\r\x1c\x1d\x1e\x1f") != std::string::npos) {
    unsupported("the filter 'title' on several words");
  }
  return Value::of_text(change_case(word, Case::capitalize));
}

Value apply_plain_filter(const std::string& name, const Value& input) {
  if (name == "length" || name == "count") return Value::of_integer(input.length());
  if (name == "string") return as_text(input);
  if (name == "list") return Value::of_items(input.iterate());
  if (name == "title") return title_of_word(input.printed());
  if (name == "int" && input.is_number()) return Value::of_integer(input.integer());
  if (name == "lower" || name == "upper" || name == "capitalize") {
    return call_method(name, as_text(input), {});
  }
  if (name == "first" || name == "last") {
    const Items items = input.iterate();
    if (items.empty()) return {};
    return name == "first" ? items.front() : items.back();
  }
  if (name == "items") {
    Items pairs = input.is<Undefined>() ? Items() : call_method(name, input, {}).iterate();
    return Value::of_items(std::move(pairs), SequenceKind::generator);
  }
  if (name == "reverse" && (input.indexable() || input.is<Value::Text>())) {
    const Value none{None()};
    const Value reversed = get_slice(input, none, none, Value::of_integer(-1));
    return input.indexable() ? Value::of_items(reversed.iterate(), SequenceKind::generator)
                             : reversed;
  }
  unsupported("the filter '" + name + "' on " + input.description());
}

}  // namespace

Value apply_filter(const std::string& name, const Value& input, const Arguments& arguments) {
  if (name == "trim") return call_method("strip", as_text(input), arguments);
  if (name == "replace") return call_method(name, as_text(input), arguments);
  if (name == "join") return join_items(input, arguments);
  if (name == "map") return map_items(input, arguments);
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr") {
    return select_items(name, input, arguments);
  }
  if (name == "default" || name == "d") {
    const Items given = arguments.bind(name, {"default_value", "boolean"});
    if (!input.is<Undefined>() && (input.truth() || !given[1].truth())) return input;
    const bool left_out = arguments.positional.empty() && given[0].is<Undefined>();
    return left_out ? Value::of_text("") : given[0];
  }
  if (name == "tojson") {
    const Items given = arguments.bind(name, {"ensure_ascii", "indent"});
    if (given[0].truth()) unsupported("tojson with ensure_ascii");
    return Value::of_text(to_json(input, given[1]));
  }
  Value result = apply_plain_filter(name, input);
  arguments.bind(name, {});
  return result;
}

}  // namespace llmbench::engine::jinja
