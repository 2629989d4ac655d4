// Where in the user's files a piece of evidence stands, so that a finding can quote it.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace llmbench::reports {

// Small, since every call has one. The fields index into Sources.
struct Origin {
  uint32_t file = 0;  // zero if there is nothing to cite
  uint32_t line = 0;  // from 1; zero for the file as a whole
  uint32_t quote = 0;

  explicit operator bool() const { return file != 0; }
  auto operator<=>(const Origin&) const = default;
};

// A dump has no lines, so its entries are counted instead.
enum class Unit { line, entry };

struct Citation {
  std::string file;
  Unit unit = Unit::line;
  uint32_t line = 0;
  std::string text;

  auto operator<=>(const Citation&) const = default;
};

// A file that was given, and that plays no part in the report.
struct SkippedFile {
  std::string path;
  std::string reason;  // a clause: "holds nothing that llmbench recognises"
};

constexpr size_t longest_quote = 240;  // bytes

// Fit to be quoted: without secrets, and cut to `longest_quote` at a character's edge, with an
// ellipsis if it was longer.
std::string shortened(std::string_view text);

class Sources {
 public:
  Sources() = default;
  Sources(const Sources&) = delete;
  Sources& operator=(const Sources&) = delete;

  uint32_t add_file(std::string name, Unit unit);
  // Equal texts are kept once.
  uint32_t add_quote(std::string_view text);

  const std::string& name_of(uint32_t file) const { return files_.at(file).file; }
  Citation look_up(Origin origin) const;

 private:
  std::vector<Citation> files_{{}};
  std::deque<std::string> quotes_{""};
  std::unordered_map<std::string_view, uint32_t> quote_numbers_;  // views of quotes_
};

}  // namespace llmbench::reports
