#pragma once

#include <string_view>

#include "harness/scenario/scenario.h"

namespace llmbench::harness {

// Reads "500ms", "10s", "10 s", "1.5m" or "2h", from zero to a year. A bare number is seconds.
// Throws std::invalid_argument.
Duration parse_duration(std::string_view text);

}  // namespace llmbench::harness
