#pragma once

#include <optional>
#include <string>
#include <string_view>

// What the text of a scalar means in the YAML 1.2 core schema.
namespace llmbench::harness::yaml {

bool is_null_word(std::string_view text);
std::optional<bool> to_boolean(std::string_view text);

// An integer of any size in canonical decimal: "+007" gives "7", and "0x10" gives "16".
std::optional<std::string> to_decimal_integer(std::string_view text);

// Any number. `.inf`, `.nan` and magnitudes that a double cannot hold come back as not finite.
std::optional<double> to_number(std::string_view text);

// As in "0,8" or "1,000", which YAML takes for strings.
bool is_number_with_comma(std::string_view text);

bool is_digits(std::string_view text);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

// In double quotes, with escapes that YAML and JSON read alike.
std::string quote(std::string_view text);

// Quoted and cut to a length that suits a message.
std::string excerpt(std::string_view text);

}  // namespace llmbench::harness::yaml
