#include "harness/scenario/shell_words.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

namespace llmbench::harness {
namespace {

bool is_among(char character, std::string_view set) {
  return set.find(character) != std::string_view::npos;
}

char take(std::string_view& rest, const char* complaint_at_end) {
  if (rest.empty()) throw std::invalid_argument(complaint_at_end);
  const char first = rest.front();
  rest.remove_prefix(1);
  return first;
}

// `rest` starts just after the opening quote.
void take_quoted(char quote, std::string_view& rest, std::string& word) {
  constexpr const char* unclosed = "a quote is never closed";
  for (char next = take(rest, unclosed); next != quote; next = take(rest, unclosed)) {
    if (quote == '"' && next == '\\' && !rest.empty() && is_among(rest.front(), "\"\\$`\n")) {
      next = take(rest, unclosed);
      if (next == '\n') continue;
    }
    word += next;
  }
}

std::string take_word(std::string_view& rest) {
  // YAML folds the line break after a backslash into a space, which would then start the word.
  if (rest.starts_with("\\ ")) {
    throw std::invalid_argument("remove the backslash at the end of a line; YAML joins the lines");
  }
  std::string word;
  while (!rest.empty() && !is_among(rest.front(), " \t\n")) {
    const char next = rest.front();
    rest.remove_prefix(1);
    if (next == '"' || next == '\'') {
      take_quoted(next, rest, word);
    } else if (next == '\\') {
      const char escaped = take(rest, "it ends in a backslash");
      if (escaped != '\n') word += escaped;
    } else if (is_among(next, "|&;<>")) {
      throw std::invalid_argument(fmt::format(
          R"("{}" needs a shell, and none is used; quote it, or write [sh, -c, "..."])", next));
    } else {
      word += next;
    }
  }
  return word;
}

}  // namespace

std::vector<std::string> split_shell_words(std::string_view command) {
  std::vector<std::string> words;
  while (!command.empty()) {
    if (is_among(command.front(), " \t\n") || command.starts_with("\\\n")) {
      command.remove_prefix(1);
    } else if (command.starts_with('#')) {
      command.remove_prefix(std::min(command.find('\n'), command.size()));
    } else {
      words.push_back(take_word(command));
    }
  }
  return words;
}

}  // namespace llmbench::harness
