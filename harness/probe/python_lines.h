#pragma once

#include <cstdint>
#include <string_view>

namespace llmbench::harness {

// The line of the instruction `offset` bytes into a code object, from its line table in the format
// of Python 3.`minor_version`. 0 if it has none, or the table is damaged.
int python_line(int minor_version, std::string_view table, int first_line, int64_t offset);

}  // namespace llmbench::harness
