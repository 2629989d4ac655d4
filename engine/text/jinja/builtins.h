#pragma once

#include <string>

#include "engine/text/jinja/value.h"

// What a template can call. Each refuses a name or an argument that it does not know.
namespace llmbench::engine::jinja {

Value apply_filter(const std::string& name, const Value& input, const Arguments& arguments);

bool passes_test(const std::string& name, const Value& input, const Arguments& arguments);

// The methods of strings and dicts.
Value call_method(const std::string& name, const Value& object, const Arguments& arguments);

// Jinja's and transformers' global functions. Null if there is none of this name.
Function find_function(const std::string& name);

// As Python's json.dumps writes it, with ensure_ascii off. `indent` may be undefined or none.
std::string to_json(const Value& value, const Value& indent);

}  // namespace llmbench::engine::jinja
