#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "harness/scenario/yaml/source.h"

namespace llmbench::harness::yaml {

// Reads UTF-8, UTF-16 or UTF-32, with or without a byte order mark and with any line ends.
// Refuses other encodings, and control characters.
std::shared_ptr<const Source> decode_source(std::string_view bytes, std::string name,
                                            int override_number = 0);

// Removes the first character of UTF-8 text that is not empty. Malformed text is left alone.
std::optional<char32_t> take_character(std::string_view& text);

bool is_utf8(std::string_view text);

constexpr bool is_continuation_byte(char byte) {
  return (byte & 0xC0) == 0x80;
}

constexpr bool is_control(char32_t character) {
  return character < 0x20 || (character >= 0x7F && character < 0xA0);
}

}  // namespace llmbench::harness::yaml
