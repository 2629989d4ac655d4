// Why a test that needs namespaces cannot run. Each gives null if it can.
#pragma once

#include "tests/support/process.h"
#include "tests/support/sanitizer.h"

namespace llmbench::test {

inline const char* why_no_mount_namespace() {
  const bool works =
      run_program({"unshare", "-Urm", "mount", "-t", "tmpfs", "tmpfs", "/dev/shm"}).code == 0;
  return works ? nullptr : "this system does not let users mount in a namespace";
}

// For a scenario's server.shm_size, whose namespace llmbench makes in a child of its own.
inline const char* why_no_shm_size() {
  if (has_thread_sanitizer)
    return "ThreadSanitizer gives each child a thread, and so it cannot make a user namespace";
  return why_no_mount_namespace();
}

}  // namespace llmbench::test
