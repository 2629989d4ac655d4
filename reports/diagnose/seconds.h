#pragma once

#include <cstdint>

namespace llmbench::reports {

constexpr double seconds(int64_t duration_ns) {
  return static_cast<double>(duration_ns) / 1e9;
}

}  // namespace llmbench::reports
