#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace llmbench::engine::jinja {

class Value;
struct Sequence;
struct Mapping;
struct Statement;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;
using Variables = std::map<std::string, Value, std::less<>>;

struct Undefined {
  std::shared_ptr<const std::string> name;  // for messages; may be null
};

struct None {};

// The variable `loop`.
struct Loop {
  std::shared_ptr<const Items> items;
  int64_t index;
};

struct Macro {
  const Statement* definition;
};

struct Arguments;
using Function = Value (*)(const Arguments&);

// Python's sequences differ in what may be done with them. A view is a range or part of a dict.
enum class SequenceKind { list, tuple, view, generator };

// A Python object, as far as templates need one. It is cheap to copy, and only a namespace can
// change. Strings are valid UTF-8. Members throw Error where Python would.
class Value {
 public:
  using Text = std::shared_ptr<const std::string>;
  using List = std::shared_ptr<const Sequence>;
  using Dict = std::shared_ptr<const Mapping>;
  using Namespace = std::shared_ptr<Variables>;
  using Data = std::variant<Undefined, None, bool, int64_t, Text, List, Dict, Namespace, Loop,
                            Macro, Function>;

  Value() = default;
  explicit Value(Data data) : data_(std::move(data)) {}

  static Value of_bool(bool value) { return Value(value); }
  static Value of_integer(int64_t value) { return Value(value); }
  static Value of_text(std::string_view text);
  static Value of_items(Items items, SequenceKind kind = SequenceKind::list);
  static Value of_entries(const Entries& entries);

  template <typename T>
  const T* get() const {
    return std::get_if<T>(&data_);
  }

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(data_);
  }

  bool is_number() const { return is<int64_t>() || is<bool>(); }

  // The items of a list or a tuple, or else null.
  const Items* indexable() const;

  // The value for `key` if this is a dict that has it, or else null.
  const Value* find(const Value& key) const;

  int64_t integer() const;
  const std::string& text() const;

  // Python's bool(), str(), len(), list() and ==.
  bool truth() const;
  std::string printed() const;
  int64_t length() const;
  Items iterate() const;
  bool equals(const Value& other) const;

  // Such as "a list" or "the undefined 'tools'".
  std::string description() const;

  // Throws unless the value may be put in a container. Returns its levels of nesting.
  int depth_as_member() const;

 private:
  Data data_;
};

struct Sequence {
  SequenceKind kind;
  Items items;
  int depth;
  mutable bool used = false;  // matters for a generator, which belongs to one rendering
};

struct Mapping {
  Entries entries;
  int depth;
};

struct Arguments {
  Items positional;
  std::vector<std::pair<std::string, Value>> named;

  // One value for each parameter, which is undefined if not given. Any other argument is refused.
  Items bind(std::string_view callee, const std::vector<std::string_view>& parameters) const;
};

}  // namespace llmbench::engine::jinja
