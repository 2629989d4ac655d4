// Where CPython 3.8 to 3.14 keep their stacks, on x86-64.
#pragma once

#include <cstdint>
#include <optional>

#include "harness/probe/memory.h"

namespace llmbench::harness {

// Offsets of fields in bytes, by the structure that has them.
struct PythonLayout {
  int minor_version = 0;
  struct {
    uint64_t first_interpreter;
  } runtime;
  struct {
    uint64_t next, first_thread;
  } interpreter;
  struct {
    uint64_t next, pthread, frame;
    std::optional<uint64_t> native_id;
    std::optional<uint64_t> frame_in_cframe;  // where `frame` leads to a _PyCFrame first
  } thread;
  struct {
    uint64_t previous, code, instruction;
    std::optional<uint64_t> owner;
    std::optional<uint64_t> bytecode_copy;  // free-threaded builds have one for each thread
  } frame;
  struct {
    uint64_t file, name, first_line, line_table, bytecode, bytecode_copies;
  } code;
  struct {
    uint64_t type = 8, size = 16, bytes = 32;
  } object;
  struct {
    uint64_t length = 16, state = 32, ascii_text = 48, other_text = 72;
    int kind_bit = 2;
  } string;
};

// `runtime` is the address of _PyRuntime. Empty for a version that is not known.
std::optional<PythonLayout> python_layout(int minor_version, uint64_t runtime,
                                          const ProcessMemory& memory);

}  // namespace llmbench::harness
