#include <algorithm>
#include <optional>

#include <nlohmann/json.hpp>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/limits.h"

namespace llmbench::engine::jinja {
namespace {

struct JsonWriter {
  void write(const Value& value, size_t level) {
    if (value.is<None>()) return append(text, "null");
    if (value.is<bool>()) return append(text, value.truth() ? "true" : "false");
    if (value.is<int64_t>()) return append(text, value.printed());
    if (value.is<Value::Text>()) return append(text, nlohmann::json(value.text()).dump());
    const bool is_dict = value.is<Value::Dict>();
    if (!is_dict && !value.indexable()) throw Error(value.description() + " has no form in JSON");

    append(text, is_dict ? "{" : "[");
    std::string_view comma;
    for (const Value& item : value.iterate()) {
      append(text, std::exchange(comma, indent ? "," : ", "));
      start_line(level + 1);
      if (is_dict && !item.is<Value::Text>()) unsupported("tojson with a key that is no string");
      write(item, level + 1);
      if (!is_dict) continue;
      append(text, ": ");
      write(*value.find(item), level + 1);
    }
    if (value.truth()) start_line(level);
    append(text, is_dict ? "}" : "]");
  }

  void start_line(size_t level) {
    if (!indent) return;
    append(text, "\n");
    for (size_t done = 0; done < level; ++done) append(text, *indent);
  }

  std::optional<std::string> indent;
  std::string text;
};

}  // namespace

std::string to_json(const Value& value, const Value& indent) {
  JsonWriter writer;
  if (indent.is_number()) {
    writer.indent.emplace(std::clamp<int64_t>(indent.integer(), 0, max_text_bytes), ' ');
    StepBudget::spend(writer.indent->size() / bytes_per_step);
  } else if (!indent.is<Undefined>() && !indent.is<None>()) {
    writer.indent = indent.text();
  }
  writer.write(value, 0);
  return std::move(writer.text);
}

}  // namespace llmbench::engine::jinja
