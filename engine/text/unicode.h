#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace llmbench::engine {

struct Utf8Sequence {
  enum class Kind { character, unfinished, invalid };

  Kind kind;
  // At least 1. An invalid sequence is a "maximal subpart" (Unicode 3.9): it stands for one U+FFFD.
  size_t size;
};

// The sequence that `bytes`, which must not be empty, starts with.
Utf8Sequence first_utf8_sequence(std::string_view bytes);

bool is_valid_utf8(std::string_view bytes);

// Nothing for a surrogate, or a value above U+10FFFF.
std::optional<std::string> encode_character(uint32_t code_point);

// For the rest, the text must be valid UTF-8, and for the first three not empty.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);
bool is_white_space(std::string_view character);
std::string to_nfc(std::string_view text);

}  // namespace llmbench::engine
