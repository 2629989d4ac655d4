#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace llmbench::harness {

// The choice that `word` is most likely a misspelling of, if any is close.
std::optional<std::string_view> closest_spelling(std::string_view word,
                                                 std::span<const std::string_view> choices);

// "a, b or c"
std::string list_alternatives(std::span<const std::string_view> choices);

}  // namespace llmbench::harness
