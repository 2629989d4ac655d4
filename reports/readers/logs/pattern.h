// Regular expressions over bytes, which take linear time whatever the log holds.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "reports/model/postmortem.h"

namespace re2 {
class RE2;
}

namespace llmbench::reports::logs {

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

inline bool is_rank(int64_t number) {
  return number >= 0 && number < most_ranks;
}

// A number in base 16, with or without "0x".
struct Hex {
  uint64_t& value;
};

// Each reads the whole of `text` into `into`, or returns false.
template <std::integral Number>
bool store(std::string_view text, Number& into, int base = 10) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), into, base);
  return error == std::errc() && end == text.end();
}
inline bool store(std::string_view text, Hex into) {
  return store(text.substr(text.starts_with("0x") ? 2 : 0), into.value, 16);
}
inline bool store(std::string_view text, std::string_view& into) {
  into = text;
  return true;
}
inline bool store(std::string_view text, std::string& into) {
  into = text;
  return true;
}
template <typename Value>
bool store(std::string_view text, std::optional<Value>& into) {
  into.reset();
  return text.empty() || store(text, into.emplace());
}

class Pattern {
 public:
  // The expression is the program's own, so a bad one throws.
  explicit Pattern(std::string_view expression);

  // Searches, and stores the groups in order. A group goes to a string, a string_view, a number or
  // a Hex, or to an optional if it may be left out. False also if a number is out of range.
  template <typename... Captures>
  bool find(std::string_view text, Captures&&... captures) const {
    Groups<sizeof...(Captures)> groups;
    return search(text, groups) && store_all(groups, captures...);
  }

  // Likewise, and takes all up to the end of the match off `text`.
  template <typename... Captures>
  bool consume(std::string_view& text, Captures&&... captures) const {
    Groups<sizeof...(Captures)> groups;
    if (!search(text, groups)) return false;
    text.remove_prefix(groups[0].data() + groups[0].size() - text.data());
    return store_all(groups, captures...);
  }

 private:
  template <size_t count>
  using Groups = std::array<std::string_view, count + 1>;

  bool search(std::string_view text, std::span<std::string_view> groups) const;

  template <typename... Captures>
  static bool store_all(const Groups<sizeof...(Captures)>& groups, Captures&... captures) {
    [[maybe_unused]] size_t group = 0;
    return (store(groups[++group], captures) && ...);
  }

  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace llmbench::reports::logs
