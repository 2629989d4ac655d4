#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <fmt/core.h>

namespace llmbench::trace {

// Why a trace, a run or a report is refused.
inline std::string describe_other_version(std::string_view kind, int64_t found, int64_t known) {
  return fmt::format("the {} has format version {}, and this llmbench reads version {}{}", kind,
                     found, known, found > known ? "; open it with a newer llmbench" : "");
}

}  // namespace llmbench::trace
