#include "engine/text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/limits.h"
#include "engine/text/unicode.h"

namespace llmbench::engine::jinja {
namespace {

bool is_stripped(std::string_view character, const std::string* characters) {
  StepBudget::spend(1 + (characters != nullptr ? characters->size() / bytes_per_step : 0));
  if (characters != nullptr) return characters->find(character) != std::string::npos;
  // Python adds the four separators of ASCII to Unicode's spaces.
  return is_white_space(character) || (character[0] >= '\x1c' && character[0] <= '\x1f');
}

std::vector<std::string_view> split_at_spaces(std::string_view text, int64_t most) {
  std::vector<std::string_view> words;
  for (text = strip_left(text); !text.empty(); text = strip_left(text)) {
    size_t size = std::ssize(words) == most ? text.size() : 0;
    while (size < text.size()) {
      const std::string_view character = first_character(text.substr(size));
      if (is_stripped(character, nullptr)) break;
      size += character.size();
    }
    words.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return words;
}

}  // namespace

int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::vector<std::string_view> characters_of(std::string_view text) {
  StepBudget::spend(count_characters(text));
  std::vector<std::string_view> characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size())) {
    characters.push_back(first_character(text));
  }
  return characters;
}

size_t find_text(std::string_view text, std::string_view part) {
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

std::string_view strip_left(std::string_view text, const std::string* characters) {
  while (!text.empty() && is_stripped(first_character(text), characters)) {
    text.remove_prefix(first_character(text).size());
  }
  return text;
}

std::string_view strip_right(std::string_view text, const std::string* characters) {
  while (!text.empty() && is_stripped(last_character(text), characters)) {
    text.remove_suffix(last_character(text).size());
  }
  return text;
}

std::vector<std::string_view> split_text(std::string_view text, const std::string* separator,
                                         int64_t most) {
  if (separator == nullptr) return split_at_spaces(text, most);
  if (separator->empty()) unsupported("splitting or replacing at an empty string");
  std::vector<std::string_view> parts;
  while (std::ssize(parts) != most) {
    const size_t at = find_text(text, *separator);
    if (at == std::string_view::npos) break;
    StepBudget::spend(1);
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator->size());
  }
  parts.push_back(text);
  return parts;
}

std::string replace_text(std::string_view text, const std::string& old, std::string_view with,
                         int64_t most) {
  std::string result;
  std::string_view joint;
  for (const std::string_view part : split_text(text, &old, most)) {
    append(result, joint);
    append(result, part);
    joint = with;
  }
  return result;
}

std::string change_case(std::string text, Case to) {
  bool upper = to != Case::lower;
  for (char& byte : text) {
    if ((byte & 0x80) != 0) unsupported("changing the case of text that is not ASCII");
    constexpr int lower_bit = 0x20;
    const bool letter = (byte | lower_bit) >= 'a' && (byte | lower_bit) <= 'z';
    if (letter) byte = static_cast<char>(upper ? byte & ~lower_bit : byte | lower_bit);
    upper = to == Case::upper || (to == Case::title && !letter);
  }
  return text;
}

}  // namespace llmbench::engine::jinja
