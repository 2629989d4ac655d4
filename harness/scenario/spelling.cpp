#include "harness/scenario/spelling.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours each count one.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (from[i - 1] != to[j - 1])});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string_view> closest_spelling(std::string_view word,
                                                 std::span<const std::string_view> choices) {
  constexpr size_t longest_word = 64;
  const std::string lower = yaml::to_lower(word.substr(0, longest_word));
  std::optional<std::string_view> closest;
  size_t to_beat = std::max<size_t>(lower.size() / 3, 1) + 1;
  for (std::string_view choice : choices) {
    if (const size_t distance = edit_distance(lower, choice); distance < to_beat) {
      closest = choice;
      to_beat = distance;
    }
  }
  return closest;
}

std::string list_alternatives(std::span<const std::string_view> choices) {
  std::string text;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (i > 0) text += i + 1 < choices.size() ? ", " : " or ";
    text += choices[i];
  }
  return text;
}

}  // namespace llmbench::harness
