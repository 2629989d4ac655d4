#pragma once

#include <string_view>

#include "engine/text/jinja/syntax.h"

namespace llmbench::engine::jinja {

// Throws Error, with the line, if the source is malformed or has a statement that is not supported.
// Filters, tests and methods are looked up only when they are reached.
Block parse_template(std::string_view source);

}  // namespace llmbench::engine::jinja
