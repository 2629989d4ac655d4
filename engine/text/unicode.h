#pragma once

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

// `text` must be valid UTF-8.
std::string to_nfc(std::string_view text);

}  // namespace llmbench::engine
