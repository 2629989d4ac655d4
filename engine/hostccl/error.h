#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

#include "engine/abi/nccl.h"

namespace llmbench::hostccl {

// Becomes a result code and the text of ncclGetLastError at the API's edge.
struct Error : std::runtime_error {
  Error(ncclResult_t code, const std::string& cause) : runtime_error(cause), result(code) {}

  static Error from_errno(const std::string& action, int number = errno) {
    return {ncclSystemError, action + ": " + std::generic_category().message(number)};
  }

  ncclResult_t result;
};

inline void require_argument(bool valid, const char* cause) {
  if (!valid) throw Error(ncclInvalidArgument, cause);
}

}  // namespace llmbench::hostccl
