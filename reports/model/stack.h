#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "reports/trace/ops.h"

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

std::string_view file_name(std::string_view path);

// The innermost frame with a line of the program's own, rather than of the C library, Python's or
// a framework's wrapper. Null if there is none.
const Frame* own_frame(const Stack& stack);

// The frame to show for a call: the first that is not a mere wrapper of it. Null if none is known.
const Frame* call_site(const Stack& stack, trace::Op op);

}  // namespace llmbench::reports
