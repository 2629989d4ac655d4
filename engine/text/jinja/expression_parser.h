#pragma once

#include "engine/text/jinja/lexer.h"
#include "engine/text/jinja/syntax.h"

namespace llmbench::engine::jinja {

Expression parse_expression(Tokens& tokens);

// Stops before an `if`, which in a for statement starts the loop's condition.
Expression parse_unconditional_expression(Tokens& tokens);

}  // namespace llmbench::engine::jinja
