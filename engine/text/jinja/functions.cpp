#include <ctime>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/limits.h"

namespace llmbench::engine::jinja {
namespace {

Value raise_exception(const Arguments& arguments) {
  throw Raised(arguments.bind("raise_exception", {"message"})[0].printed());
}

Value strftime_now(const Arguments& arguments) {
  const std::string format = arguments.bind("strftime_now", {"format"})[0].text();
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);

  std::string result;
  for (size_t at = 0; at < format.size();) {
    const size_t size = format[at] != '%' ? 1 : format.compare(at, 2, "%-") == 0 ? 3 : 2;
    const std::string piece = format.substr(at, size);
    at += size;
    if (size == 1) {
      append(result, piece);
      continue;
    }
    // Python has meanings of its own for some others, such as %f and %Z.
    constexpr std::string_view as_in_c = "aAbBdeFHIjmMpSTyY%";
    if (piece.size() < size || as_in_c.find(piece.back()) == std::string_view::npos) {
      unsupported("the format '" + format + "' of strftime_now");
    }
    char field[64];
    append(result, {field, std::strftime(field, sizeof field, piece.c_str(), &local)});
  }
  return Value::of_text(result);
}

Value make_namespace(const Arguments& arguments) {
  if (!arguments.positional.empty()) unsupported("an argument of 'namespace' without a name");
  auto members = std::make_shared<Variables>();
  for (const auto& [name, value] : arguments.named) {
    value.depth_as_member();
    (*members)[name] = value;
  }
  return Value(std::move(members));
}

Value make_dict(const Arguments& arguments) {
  if (!arguments.positional.empty()) unsupported("an argument of 'dict' without a name");
  Entries entries;
  for (const auto& [name, value] : arguments.named)
    entries.emplace_back(Value::of_text(name), value);
  return Value::of_entries(entries);
}

Value make_range(const Arguments& arguments) {
  constexpr size_t sandbox_limit = 100'000;
  const Items given = arguments.bind("range", {"", "", ""});
  const size_t count = arguments.positional.size();
  const int64_t stop = given[count > 1 ? 1 : 0].integer();
  const int64_t step = count > 2 ? given[2].integer() : 1;
  if (step == 0) throw Error("a range's step is zero");
  Items items;
  for (int64_t at = count > 1 ? given[0].integer() : 0; step > 0 ? at < stop : at > stop;) {
    if (items.size() == sandbox_limit) throw Error("a range has more than 100000 items");
    items.push_back(Value::of_integer(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return Value::of_items(std::move(items), SequenceKind::view);
}

}  // namespace

Function find_function(const std::string& name) {
  if (name == "raise_exception") return raise_exception;
  if (name == "strftime_now") return strftime_now;
  if (name == "namespace") return make_namespace;
  if (name == "dict") return make_dict;
  if (name == "range") return make_range;
  if (name == "cycler" || name == "joiner" || name == "lipsum") {
    unsupported("the function '" + name + "'");
  }
  return nullptr;
}

}  // namespace llmbench::engine::jinja
