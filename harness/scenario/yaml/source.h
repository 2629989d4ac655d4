#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace llmbench::harness::yaml {

// A file, or the value of one override.
struct Source {
  std::string name;         // as messages give it
  std::string text;         // UTF-8 with LF line ends
  int override_number = 0;  // from 1 in command-line order; 0 for the file
};

// Where something was written.
struct Origin {
  std::shared_ptr<const Source> source;
  size_t offset = 0;

  // Overrides come after everything in the file.
  bool is_after(const Origin& other) const;
  size_t line() const;
  std::string_view rest() const { return std::string_view(source->text).substr(offset); }

  // Throws std::runtime_error: "NAME:LINE:COLUMN: cause", or "NAME: cause" for an override.
  [[noreturn]] void fail(std::string_view cause) const;
};

}  // namespace llmbench::harness::yaml
