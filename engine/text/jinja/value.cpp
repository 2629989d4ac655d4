#include "engine/text/jinja/value.h"

#include <algorithm>

#include <fmt/core.h>

#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/limits.h"
#include "engine/text/jinja/strings.h"

namespace llmbench::engine::jinja {

Value Value::of_text(std::string_view text) {
  auto copy = std::make_shared<std::string>();
  append(*copy, text);
  return Value(Text(std::move(copy)));
}

Value Value::of_items(Items items, SequenceKind kind) {
  StepBudget::spend(items.size());
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_as_member());
  return Value(std::make_shared<const Sequence>(Sequence{kind, std::move(items), depth + 1}));
}

Value Value::of_entries(const Entries& entries) {
  Mapping mapping{.depth = 1};
  for (const auto& entry : entries) {
    if (!entry.first.is<Text>() && !entry.first.is_number()) {
      unsupported(entry.first.description() + " as a key");
    }
    mapping.depth = std::max(mapping.depth, entry.second.depth_as_member() + 1);
    const auto known = std::ranges::find_if(
        mapping.entries, [&](const auto& other) { return other.first.equals(entry.first); });
    if (known == mapping.entries.end()) {
      mapping.entries.push_back(entry);
    } else {
      known->second = entry.second;
    }
  }
  return Value(std::make_shared<const Mapping>(std::move(mapping)));
}

int Value::depth_as_member() const {
  // With these kept out, no value can hold itself.
  if (is<Namespace>() || is<Loop>()) unsupported(description() + " inside another value");
  const int depth = is<List>() ? (*get<List>())->depth : is<Dict>() ? (*get<Dict>())->depth : 0;
  check_depth(depth);
  return depth;
}

const Items* Value::indexable() const {
  if (!is<List>()) return nullptr;
  const Sequence& sequence = **get<List>();
  const bool plain = sequence.kind == SequenceKind::list || sequence.kind == SequenceKind::tuple;
  return plain ? &sequence.items : nullptr;
}

const Value* Value::find(const Value& key) const {
  if (!is<Dict>()) return nullptr;
  for (const auto& entry : (*get<Dict>())->entries) {
    if (entry.first.equals(key)) return &entry.second;
  }
  return nullptr;
}

int64_t Value::integer() const {
  if (!is_number()) throw Error("expected a number, but got " + description());
  return is<bool>() ? int64_t{*get<bool>()} : *get<int64_t>();
}

const std::string& Value::text() const {
  if (!is<Text>()) throw Error("expected a string, but got " + description());
  const std::string& text = **get<Text>();
  StepBudget::spend(text.size() / bytes_per_step);
  return text;
}

bool Value::truth() const {
  if (is<Undefined>() || is<None>()) return false;
  if (is_number()) return integer() != 0;
  if (const auto* text = get<Text>()) return !(*text)->empty();
  if (const auto* dict = get<Dict>()) return !(*dict)->entries.empty();
  const auto* list = get<List>();
  return list == nullptr || (*list)->kind == SequenceKind::generator || !(*list)->items.empty();
}

std::string Value::printed() const {
  if (is<Text>()) return text();
  if (is<Undefined>()) return "";
  if (is<None>()) return "None";
  if (is<bool>()) return truth() ? "True" : "False";
  if (is<int64_t>()) return std::to_string(integer());
  unsupported("printing " + description());
}

int64_t Value::length() const {
  if (is<Undefined>()) return 0;
  if (is<Text>()) return count_characters(text());
  if (const auto* dict = get<Dict>()) return std::ssize((*dict)->entries);
  if (const auto* loop = get<Loop>()) return std::ssize(*loop->items);
  const auto* list = get<List>();
  if (list != nullptr && (*list)->kind != SequenceKind::generator)
    return std::ssize((*list)->items);
  throw Error(description() + " has no length");
}

Items Value::iterate() const {
  Items items;
  if (const auto* list = get<List>()) {
    if ((*list)->kind == SequenceKind::generator && std::exchange((*list)->used, true)) {
      unsupported("reading a generator twice");
    }
    items = (*list)->items;
  } else if (const auto* dict = get<Dict>()) {
    for (const auto& entry : (*dict)->entries) items.push_back(entry.first);
  } else if (is<Text>()) {
    for (const auto character : characters_of(text())) items.push_back(of_text(character));
  } else if (!is<Undefined>()) {
    throw Error("cannot iterate over " + description());
  }
  StepBudget::spend(items.size());
  return items;
}

bool Value::equals(const Value& other) const {
  StepBudget::spend(1);
  if (is_number() && other.is_number()) return integer() == other.integer();
  if (data_.index() != other.data_.index()) return false;
  if (is<Undefined>() || is<None>()) return true;
  if (const auto* own = get<Text>()) {
    return (*own)->size() == (*other.get<Text>())->size() && text() == other.text();
  }
  if (const auto* dict = get<Dict>()) {
    return length() == other.length() && std::ranges::all_of((*dict)->entries, [&](auto& entry) {
             const Value* counterpart = other.find(entry.first);
             return counterpart != nullptr && counterpart->equals(entry.second);
           });
  }
  if (!indexable() || !other.indexable()) unsupported("comparing " + description());
  return (*get<List>())->kind == (*other.get<List>())->kind &&
         std::ranges::equal(*indexable(), *other.indexable(), &Value::equals);
}

std::string Value::description() const {
  if (const auto* undefined = get<Undefined>(); undefined != nullptr && undefined->name) {
    return fmt::format("the undefined '{:.80}'", *undefined->name);
  }
  constexpr const char* sequences[] = {"a list", "a tuple", "a range or view", "a generator"};
  if (const auto* list = get<List>()) return sequences[static_cast<int>((*list)->kind)];
  constexpr const char* types[] = {
      "an undefined value", "none",   "a boolean", "an integer", "a string", "a list", "a dict",
      "a namespace",        "a loop", "a macro",   "a function"};
  static_assert(std::size(types) == std::variant_size_v<Data>);
  return types[data_.index()];
}

Items Arguments::bind(std::string_view callee,
                      const std::vector<std::string_view>& parameters) const {
  if (positional.size() > parameters.size()) {
    unsupported(fmt::format("argument {} of '{}'", parameters.size() + 1, callee));
  }
  Items values = positional;
  values.resize(parameters.size());
  for (const auto& [name, value] : named) {
    const size_t place = std::ranges::find(parameters, name) - parameters.begin();
    if (place < positional.size() || place == parameters.size()) {
      unsupported(fmt::format("argument '{}' of '{}'", name, callee));
    }
    values[place] = value;
  }
  return values;
}

}  // namespace llmbench::engine::jinja
