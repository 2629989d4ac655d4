#include "harness/scenario/yaml/encoding.h"

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include <fmt/core.h>

namespace llmbench::harness::yaml {
namespace {

constexpr char32_t byte_order_mark = 0xFEFF;

struct Encoding {
  size_t unit_bytes = 1;
  bool big_endian = false;
};

// YAML 1.2, section 5.2: a document starts with a byte order mark or with an ASCII character.
Encoding detect_encoding(std::string_view bytes) {
  const auto is_zero = [&](size_t at) { return at < bytes.size() && bytes[at] == '\0'; };
  if (is_zero(0) && is_zero(1)) return {4, true};
  if (is_zero(2) && is_zero(3) && (is_zero(1) || bytes.starts_with("\xFF\xFE"))) return {4, false};
  if (is_zero(0) || bytes.starts_with("\xFE\xFF")) return {2, true};
  if (is_zero(1) || bytes.starts_with("\xFF\xFE")) return {2, false};
  return {};
}

bool is_character(char32_t code) {
  return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
}

std::optional<char32_t> take_unit(std::string_view& bytes, Encoding encoding) {
  if (bytes.size() < encoding.unit_bytes) return std::nullopt;
  char32_t unit = 0;
  for (size_t i = 0; i < encoding.unit_bytes; ++i) {
    const size_t at = encoding.big_endian ? i : encoding.unit_bytes - 1 - i;
    unit = unit << 8 | static_cast<uint8_t>(bytes[at]);
  }
  bytes.remove_prefix(encoding.unit_bytes);
  return unit;
}

std::optional<char32_t> take_wide_character(std::string_view& bytes, Encoding encoding) {
  const auto first = take_unit(bytes, encoding);
  if (!first || is_character(*first)) return first;
  const auto second = take_unit(bytes, encoding);
  if (!second || (*first & ~0x3FFU) != 0xD800 || (*second & ~0x3FFU) != 0xDC00) return std::nullopt;
  return 0x10000 + ((*first & 0x3FF) << 10) + (*second & 0x3FF);
}

void append_utf8(char32_t code, std::string& text) {
  constexpr std::array<char32_t, 4> lead{0x00, 0xC0, 0xE0, 0xF0};
  int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(lead[trailing] | code >> (6 * trailing));
  while (trailing-- > 0) text += static_cast<char>(0x80 | (code >> (6 * trailing) & 0x3F));
}

// yaml-cpp takes a tab on a blank line, or before a comment, for indentation. YAML allows both.
// `next` is what follows the text: a line break or a '#'.
void drop_idle_tabs(std::string& text, char32_t next) {
  const size_t last_visible = text.find_last_not_of(" \t");
  if (last_visible != std::string::npos && text[last_visible] != '\n') return;
  const size_t line_start = last_visible + 1;
  // After a space, a '#' may be the content of a block scalar.
  if (next == '#' && text[line_start] == ' ') return;
  if (text.find('\t', line_start) != std::string::npos) text.resize(line_start);
}

}  // namespace

std::optional<char32_t> take_character(std::string_view& text) {
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text.front());
  const auto ones = static_cast<size_t>(std::countl_one(lead));
  const size_t length = ones == 0 ? 1 : ones;
  if (ones == 1 || ones > 4 || length > text.size()) return std::nullopt;

  char32_t code = lead & (0x7F >> ones);
  for (char byte : text.substr(1, length - 1)) {
    if (!is_continuation_byte(byte)) return std::nullopt;
    code = code << 6 | (byte & 0x3F);
  }
  if (code < smallest[length] || !is_character(code)) return std::nullopt;
  text.remove_prefix(length);
  return code;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_character(text)) return false;
  }
  return true;
}

std::shared_ptr<const Source> decode_source(std::string_view bytes, std::string name,
                                            int override_number) {
  const auto source = std::make_shared<Source>(Source{std::move(name), "", override_number});
  std::string& text = source->text;
  const auto fail = [&](std::string_view cause) { Origin{source, text.size()}.fail(cause); };

  const Encoding encoding = detect_encoding(bytes);
  const bool wide = encoding.unit_bytes > 1;
  for (char32_t previous = 0; !bytes.empty();) {
    const auto next = wide ? take_wide_character(bytes, encoding) : take_character(bytes);
    if (!next && wide) {
      fail(fmt::format("damaged UTF-{} text; save it as UTF-8", 8 * encoding.unit_bytes));
    } else if (!next) {
      fail(fmt::format("byte 0x{:02X} is not UTF-8 (Latin-1 or Windows-1252?); save it as UTF-8",
                       static_cast<uint8_t>(bytes.front())));
    } else if (*next == '\r' || *next == '\n') {
      drop_idle_tabs(text, '\n');
      if (*next == '\r' || previous != '\r') text += '\n';
    } else if (is_control(*next) && *next != '\t') {
      fail(fmt::format("control character U+{:04X} is not allowed in YAML",
                       static_cast<uint32_t>(*next)));
    } else if (*next != byte_order_mark || !text.empty()) {
      if (*next == '#') drop_idle_tabs(text, '#');
      append_utf8(*next, text);
    }
    previous = *next;
  }
  drop_idle_tabs(text, '\n');
  return source;
}

}  // namespace llmbench::harness::yaml
