#include "engine/text/jinja/operators.h"

#include <algorithm>

#include <fmt/core.h>

#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/limits.h"
#include "engine/text/jinja/strings.h"

namespace llmbench::engine::jinja {
namespace {

bool contains(const Value& container, const Value& part) {
  if (container.is<Value::Text>())
    return find_text(container.text(), part.text()) != std::string::npos;
  return std::ranges::any_of(container.iterate(),
                             [&](const Value& item) { return item.equals(part); });
}

bool is_less(const Value& left, const Value& right) {
  if (left.indexable()) unsupported("ordering lists");
  return left.is<Value::Text>() ? left.text() < right.text() : left.integer() < right.integer();
}

Value joined(std::string text, std::string_view more) {
  append(text, more);
  return Value::of_text(text);
}

int64_t arithmetic(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 0;
  if (symbol == "+" && !__builtin_add_overflow(left, right, &result)) return result;
  if (symbol == "-" && !__builtin_sub_overflow(left, right, &result)) return result;
  if (symbol == "*" && !__builtin_mul_overflow(left, right, &result)) return result;
  if ((symbol != "//" && symbol != "%") || left == INT64_MIN) {
    unsupported(fmt::format("{} {} {}", left, symbol, right));
  }
  if (right == 0) throw Error("division by zero");
  // Python rounds down, where C++ rounds to zero.
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  return symbol == "%" ? left % right + (rounded_up ? right : 0) : left / right - int{rounded_up};
}

// Whether Python's own type has a member of this name, which Jinja would find.
bool is_python_member(const Value& object, const std::string& name) {
  std::string_view members;
  if (object.is<Value::Dict>()) {
    members = " clear copy fromkeys get items keys pop popitem setdefault update values ";
  } else if (object.is<Value::List>()) {
    members = " append clear copy count extend index insert pop remove reverse sort ";
  } else if (object.is<Value::Text>()) {
    members =
        " capitalize casefold center count encode endswith expandtabs find format format_map index"
        " isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable"
        " isspace istitle isupper join ljust lower lstrip maketrans partition removeprefix"
        " removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines"
        " startswith strip swapcase title translate upper zfill ";
  } else if (!object.is<Value::Namespace>() && !object.is<None>()) {
    return true;
  }
  return name.starts_with('_') || members.find(' ' + name + ' ') != std::string_view::npos;
}

Value loop_attribute(const Loop& loop, const std::string& name) {
  const int64_t size = std::ssize(*loop.items);
  if (name == "index0") return Value::of_integer(loop.index);
  if (name == "index") return Value::of_integer(loop.index + 1);
  if (name == "revindex0") return Value::of_integer(size - loop.index - 1);
  if (name == "revindex") return Value::of_integer(size - loop.index);
  if (name == "length") return Value::of_integer(size);
  if (name == "first") return Value::of_bool(loop.index == 0);
  if (name == "last") return Value::of_bool(loop.index == size - 1);
  if (name == "previtem") return loop.index > 0 ? (*loop.items)[loop.index - 1] : Value();
  if (name == "nextitem") return loop.index + 1 < size ? (*loop.items)[loop.index + 1] : Value();
  unsupported("loop." + name);
}

// The places that a slice takes from a sequence of `size` items.
std::vector<int64_t> slice_places(int64_t size, const Value& start, const Value& stop,
                                  const Value& step) {
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) throw Error("a slice's step is zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto place = [&](const Value& bound, int64_t fallback) {
    if (bound.is<None>()) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), low, high);
  };
  std::vector<int64_t> places;
  const int64_t end = place(stop, stride > 0 ? high : low);
  for (int64_t at = place(start, stride > 0 ? low : high); stride > 0 ? at < end : at > end;
       at += stride) {
    places.push_back(at);
  }
  return places;
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return Value::of_bool(left.equals(right));
  if (symbol == "!=") return Value::of_bool(!left.equals(right));
  if (symbol == "<") return Value::of_bool(is_less(left, right));
  if (symbol == ">") return Value::of_bool(is_less(right, left));
  if (symbol == "<=") return Value::of_bool(!is_less(right, left));
  if (symbol == ">=") return Value::of_bool(!is_less(left, right));
  if (symbol == "in") return Value::of_bool(contains(right, left));
  if (symbol == "~") return joined(left.printed(), right.printed());

  if (left.is<Value::Text>()) {
    if (symbol == "+") return joined(left.text(), right.text());
    if (symbol != "*") unsupported(fmt::format("'{}' on a string", symbol));
    std::string repeated;
    for (int64_t count = right.integer(); count > 0; --count) append(repeated, left.text());
    return Value::of_text(repeated);
  }
  if (symbol == "+" && left.indexable() && right.indexable()) {
    const SequenceKind kind = (*left.get<Value::List>())->kind;
    if (kind != (*right.get<Value::List>())->kind) throw Error("cannot add a list and a tuple");
    Items items = left.iterate();
    items.insert(items.end(), right.indexable()->begin(), right.indexable()->end());
    return Value::of_items(std::move(items), kind);
  }
  return Value::of_integer(arithmetic(symbol, left.integer(), right.integer()));
}

Value get_attribute(const Value& object, const Value& name) {
  const std::string& text = name.text();
  if (object.is<Undefined>()) {
    throw Error(fmt::format("cannot read '{:.80}' of {}", text, object.description()));
  }
  if (const auto* loop = object.get<Loop>()) return loop_attribute(*loop, text);
  if (is_python_member(object, text)) {
    unsupported(fmt::format("the attribute '{:.80}' of {}", text, object.description()));
  }
  if (const Value* found = object.find(name)) return *found;
  if (const auto* space = object.get<Value::Namespace>(); space && (*space)->contains(text)) {
    return (*space)->at(text);
  }
  return Value(Undefined{*name.get<Value::Text>()});
}

Value get_item(const Value& object, const Value& key) {
  if (const Value* found = object.find(key)) return *found;
  if (key.is<Value::Text>()) return get_attribute(object, key);
  if (object.is<Undefined>()) throw Error("cannot index " + object.description());
  if (object.is<Value::List>() && !object.indexable())
    unsupported("indexing " + object.description());
  if (!key.is_number() || !(object.indexable() || object.is<Value::Text>())) return {};

  const int64_t size = object.length();
  const int64_t place = key.integer() + (key.integer() < 0 ? size : 0);
  if (place < 0 || place >= size) return {};
  if (const Items* items = object.indexable()) return (*items)[place];
  return Value::of_text(characters_of(object.text())[place]);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (const Items* items = object.indexable()) {
    Items taken;
    for (const int64_t at : slice_places(std::ssize(*items), start, stop, step)) {
      taken.push_back((*items)[at]);
    }
    return Value::of_items(std::move(taken), (*object.get<Value::List>())->kind);
  }
  if (object.is<Value::List>()) unsupported("slicing " + object.description());
  const auto characters = characters_of(object.text());
  std::string taken;
  for (const int64_t at : slice_places(std::ssize(characters), start, stop, step)) {
    taken += characters[at];
  }
  return Value::of_text(taken);
}

}  // namespace llmbench::engine::jinja
