#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace llmbench::reports {

// The first three fields are empty or zero where there was no debug information.
struct Frame {
  std::string function;
  std::string file;
  int line = 0;
  std::string module;
  uint64_t address = 0;

  auto operator<=>(const Frame&) const = default;
};

// Innermost first.
using Stack = std::vector<Frame>;

}  // namespace llmbench::reports
