#include "harness/scenario/yaml/encoding.h"

#include <array>
#include <cstdint>
#include <utility>

#include <fmt/core.h>
#include <utf8proc.h>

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
  std::array<uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  text.append(bytes.begin(), bytes.begin() + length);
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
  int32_t code = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  if (length <= 0) return std::nullopt;
  text.remove_prefix(length);
  return static_cast<char32_t>(code);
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
