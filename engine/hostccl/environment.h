#pragma once

#include <cstdlib>
#include <string>

#include "engine/hostccl/error.h"

namespace llmbench::hostccl {

inline std::string variable(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

// For a variable with two values: whether it has the one that is not the default.
inline bool is_switched(const char* name, const char* usual, const char* other) {
  const std::string choice = variable(name, usual);
  if (choice != usual && choice != other)
    throw Error(ncclInvalidUsage, std::string(name) + " must be " + usual + " or " + other);
  return choice == other;
}

}  // namespace llmbench::hostccl
