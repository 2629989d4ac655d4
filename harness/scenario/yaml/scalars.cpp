#include "harness/scenario/yaml/scalars.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>

#include <fmt/core.h>

#include "harness/scenario/yaml/encoding.h"

namespace llmbench::harness::yaml {
namespace {

constexpr auto npos = std::string_view::npos;

std::string_view without_sign(std::string_view text) {
  return text.substr(text.starts_with('+') || text.starts_with('-') ? 1 : 0);
}

}  // namespace

bool is_null_word(std::string_view text) {
  return text == "~" || text == "null" || text == "Null" || text == "NULL";
}

std::optional<bool> to_boolean(std::string_view text) {
  if (text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "false" || text == "False" || text == "FALSE") return false;
  return std::nullopt;
}

std::optional<std::string> to_decimal_integer(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0o")) {
    uint64_t value = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] =
        std::from_chars(text.data() + 2, last, value, text[1] == 'x' ? 16 : 8);
    if (error != std::errc() || end != last) return std::nullopt;
    return std::to_string(value);
  }
  const auto digits = without_sign(text);
  if (!is_digits(digits)) return std::nullopt;
  const size_t first = digits.find_first_not_of('0');
  if (first == npos) return "0";
  return (text.starts_with('-') ? "-" : "") + std::string(digits.substr(first));
}

std::optional<double> to_number(std::string_view text) {
  constexpr double not_finite = std::numeric_limits<double>::quiet_NaN();
  const auto integer = to_decimal_integer(text);
  const auto magnitude = without_sign(integer ? *integer : text);
  if (const auto word = to_lower(magnitude); word == ".inf" || word == ".nan") return not_finite;
  // from_chars would also take "inf", "nan" and a second sign.
  if (magnitude.find_first_of("0123456789.") != 0) return std::nullopt;

  double value = 0;
  const auto [end, error] = std::from_chars(magnitude.begin(), magnitude.end(), value);
  if (end != magnitude.end()) return std::nullopt;
  if (error != std::errc()) return not_finite;
  return text.starts_with('-') ? -value : value;
}

bool is_number_with_comma(std::string_view text) {
  text = without_sign(text);
  const size_t comma = text.find(',');
  return comma != npos && is_digits(text.substr(comma + 1, 1)) &&
         text.find_first_not_of("0123456789.,") == npos;
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == npos;
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto rest = text;
    const auto character = take_character(text);
    if (!character) {
      quoted += "\uFFFD";
      text.remove_prefix(1);
    } else if (*character == '"' || *character == '\\') {
      quoted += {'\\', rest.front()};
    } else if (*character == '\n') {
      quoted += "\\n";
    } else if (is_control(*character)) {
      quoted += fmt::format("\\u{:04x}", static_cast<uint32_t>(*character));
    } else {
      quoted += rest.substr(0, rest.size() - text.size());
    }
  }
  return quoted + '"';
}

std::string excerpt(std::string_view text) {
  size_t length = 60;
  while (length < text.size() && is_continuation_byte(text[length])) ++length;
  return quote(text.substr(0, length)) + (length < text.size() ? "..." : "");
}

}  // namespace llmbench::harness::yaml
