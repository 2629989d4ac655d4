#include "tools/llmbench/completion.h"

#include <algorithm>
#include <ranges>

namespace llmbench::cli {
namespace {

std::vector<std::string> starting_with(const std::string& typed, const auto& names) {
  std::vector<std::string> candidates;
  for (const std::string& name : names) {
    if (!name.empty() && name.starts_with(typed)) candidates.push_back(name);
  }
  return candidates;
}

}  // namespace

std::vector<std::string> complete(const Grammar& grammar, std::span<const std::string> words) {
  if (words.empty()) return {};
  const std::string& typed = words.back();
  std::span earlier = words.first(words.size() - 1);
  if (earlier.empty() && !typed.starts_with('-'))
    return starting_with(typed, std::views::keys(grammar));

  const auto command = grammar.find(earlier.empty() ? "" : earlier.front());
  if (command == grammar.end() || std::ranges::count(earlier, "--") > 0) return {};
  const Flags& flags = command->second;
  // Bash makes three words of --format=json.
  if (earlier.size() > 1 && earlier.back() == "=") earlier = earlier.first(earlier.size() - 1);
  if (const auto flag = flags.find(earlier.empty() ? "" : earlier.back());
      flag != flags.end() && flag->second.takes_value)
    return starting_with(typed, flag->second.choices);
  if (!typed.starts_with('-')) return {};
  return starting_with(typed, std::views::keys(flags));
}

}  // namespace llmbench::cli
