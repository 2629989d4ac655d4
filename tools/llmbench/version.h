#pragma once

#include <string>

namespace llmbench::cli {

// What --version prints: the version, the commit and the back ends, a line each.
std::string describe_build();

}  // namespace llmbench::cli
