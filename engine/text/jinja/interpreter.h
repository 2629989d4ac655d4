#pragma once

#include <string>

#include "engine/text/jinja/syntax.h"

namespace llmbench::engine::jinja {

// What the template prints. Throws Error. Any number of threads may render one template.
std::string render_template(const Block& program, Variables variables);

}  // namespace llmbench::engine::jinja
