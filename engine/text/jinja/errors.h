#pragma once

#include <stdexcept>
#include <string>

namespace llmbench::engine::jinja {

// Jinja itself would fail here.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The template called raise_exception.
struct Raised : Error {
  using Error::Error;
};

// Jinja might go on, but this interpreter lacks the construct or has met one of its limits.
struct Refusal : Error {
  using Error::Error;
};

[[noreturn]] inline void unsupported(const std::string& construct) {
  throw Refusal(construct + " is not supported");
}

}  // namespace llmbench::engine::jinja
