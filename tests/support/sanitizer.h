#pragma once

namespace llmbench::test {

// Which sanitizer, if any, the tests and the programs under test were built with.
#ifdef __SANITIZE_ADDRESS__
inline constexpr bool has_address_sanitizer = true;
#else
inline constexpr bool has_address_sanitizer = false;
#endif

#ifdef __SANITIZE_THREAD__
inline constexpr bool has_thread_sanitizer = true;
#else
inline constexpr bool has_thread_sanitizer = false;
#endif

inline constexpr bool is_sanitized = has_address_sanitizer || has_thread_sanitizer;

}  // namespace llmbench::test
