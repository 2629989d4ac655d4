// CPython's stacks, read from its memory while it runs and with no help from it.
#pragma once

#include <map>

#include "harness/probe/modules.h"
#include "reports/model/stack.h"

namespace llmbench::harness {

struct PythonStacks {
  // By the id that each thread has in its own pid namespace.
  std::map<pid_t, reports::Stack> by_thread;
  bool unknown_version = false;
};

// Empty for a process with no interpreter.
PythonStacks read_python_stacks(ProcessMemory& memory, Modules& modules, Deadline deadline);

}  // namespace llmbench::harness
