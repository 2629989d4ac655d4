#include "engine/text/unicode.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include <utf8proc.h>

namespace llmbench::engine {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

int combining_class(utf8proc_int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

CodePoints decompose(std::string_view text) {
  constexpr int longest_decomposition = 4;
  CodePoints result;
  result.reserve(text.size() + 1);
  while (!text.empty()) {
    utf8proc_int32_t code_point = 0;
    text.remove_prefix(utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                                        std::ssize(text), &code_point));
    utf8proc_int32_t parts[longest_decomposition];
    const auto count = utf8proc_decompose_char(code_point, parts, longest_decomposition,
                                               UTF8PROC_DECOMPOSE, nullptr);
    result.insert(result.end(), parts, parts + count);
  }
  return result;
}

// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(CodePoints& text) {
  for (auto run = text.begin(); run != text.end();) {
    const auto end = std::ranges::find(run + 1, text.end(), 0, combining_class);
    if (end - run > 1) {
      std::multimap<int, utf8proc_int32_t> by_class;  // equal classes keep their order
      for (auto at = run; at != end; ++at) by_class.emplace(combining_class(*at), *at);
      for (const auto& entry : by_class) *run++ = entry.second;
    }
    run = end;
  }
}

std::string compose(CodePoints text) {
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): the enum is a set of flags.
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  text.push_back(0);  // UTF-8 is written over the buffer, then a terminator
  const auto size = utf8proc_reencode(text.data(), std::ssize(text) - 1, options);
  return {reinterpret_cast<const char*>(text.data()), static_cast<size_t>(size)};
}

}  // namespace

Utf8Sequence first_utf8_sequence(std::string_view bytes) {
  using enum Utf8Sequence::Kind;
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {character, 1};
  if (lead < 0xC2 || lead > 0xF4) return {invalid, 1};

  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range shuts out overlong forms, surrogates and values above U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {unfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {invalid, i};
    low = 0x80;
    high = 0xBF;
  }
  return {character, size};
}

bool is_valid_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const Utf8Sequence sequence = first_utf8_sequence(bytes);
    if (sequence.kind != Utf8Sequence::Kind::character) return false;
    bytes.remove_prefix(sequence.size);
  }
  return true;
}

std::optional<std::string> encode_character(uint32_t code_point) {
  const auto value = static_cast<utf8proc_int32_t>(code_point);
  if (!utf8proc_codepoint_valid(value)) return std::nullopt;
  uint8_t bytes[4];
  return std::string(bytes, bytes + utf8proc_encode_char(value, bytes));
}

std::string_view first_character(std::string_view text) {
  return text.substr(0, first_utf8_sequence(text).size);
}

std::string_view last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return text.substr(start);
}

bool is_white_space(std::string_view character) {
  utf8proc_int32_t code_point = 0;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(character.data()), std::ssize(character),
                   &code_point);
  const utf8proc_category_t category = utf8proc_category(code_point);
  return (code_point >= '\t' && code_point <= '\r') || code_point == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::string to_nfc(std::string_view text) {
  // utf8proc 2.8 deletes this Hangul vowel after a syllable. Nothing composes across it.
  constexpr std::string_view fragile_vowel = "\u11A7";
  std::string result;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(fragile_vowel, 1));
    CodePoints code_points = decompose(part);
    order_marks(code_points);
    result += compose(std::move(code_points));
    text.remove_prefix(part.size());
  }
  return result;
}

}  // namespace llmbench::engine
