#include "harness/probe/python_lines.h"

#include <limits>

namespace llmbench::harness {
namespace {

// Until 3.9: pairs of steps, in the offset and in the line, to where the next line starts.
int64_t line_from_steps(std::string_view table, int64_t line, int64_t offset) {
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    offset -= static_cast<uint8_t>(table[at]);
    if (offset < 0) break;
    line += static_cast<int8_t>(table[at + 1]);
  }
  return line;
}

// 3.10: pairs of a range's length and the step to its line.
int64_t line_from_ranges(std::string_view table, int64_t line, int64_t offset) {
  constexpr int8_t no_line = -128;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    const auto step = static_cast<int8_t>(table[at + 1]);
    if (step != no_line) line += step;
    offset -= static_cast<uint8_t>(table[at]);
    if (offset < 0) return step != no_line ? line : 0;
  }
  return 0;
}

// Six bits to a byte, lowest first, with the sign in the lowest bit of all.
int64_t signed_varint(std::string_view bytes) {
  int64_t value = 0;
  for (size_t at = 0; at < bytes.size() && at < 6; ++at) {
    value |= int64_t{bytes[at] & 0x3f} << (6 * at);
    if ((bytes[at] & 0x40) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// From 3.11: entries of several forms. Only an entry's first byte has the high bit, followed by
// four bits of form and three of length.
int64_t line_from_locations(std::string_view table, int64_t line, int64_t offset) {
  enum Form { same_line = 10, two_lines_on = 12, no_columns = 13, long_form = 14, no_line = 15 };
  for (size_t at = 0; at < table.size(); ++at) {
    const auto head = static_cast<uint8_t>(table[at]);
    if ((head & 0x80) == 0) continue;
    const int form = head >> 3 & 15;
    if (form >= same_line && form <= two_lines_on) line += form - same_line;
    if (form == no_columns || form == long_form) line += signed_varint(table.substr(at + 1));
    offset -= 2 * ((head & 7) + 1);
    if (offset < 0) return form != no_line ? line : 0;
  }
  return 0;
}

}  // namespace

int python_line(int minor_version, std::string_view table, int first_line, int64_t offset) {
  const auto decode = minor_version < 10    ? line_from_steps
                      : minor_version == 10 ? line_from_ranges
                                            : line_from_locations;
  const int64_t line = offset < 0 ? first_line : decode(table, first_line, offset);
  return line > 0 && line <= std::numeric_limits<int>::max() ? static_cast<int>(line) : 0;
}

}  // namespace llmbench::harness
