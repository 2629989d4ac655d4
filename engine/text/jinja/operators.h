#pragma once

#include <string_view>

#include "engine/text/jinja/value.h"

namespace llmbench::engine::jinja {

// Arithmetic, comparison, `~` and `in`.
Value apply_operator(std::string_view symbol, const Value& left, const Value& right);

// `object.name` and `object[key]`. Each falls back on the other, and then on an undefined value.
Value get_attribute(const Value& object, const Value& name);
Value get_item(const Value& object, const Value& key);

// A bound that is left out is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace llmbench::engine::jinja
