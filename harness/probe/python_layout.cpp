#include "harness/probe/python_layout.h"

#include <array>
#include <cstring>

namespace llmbench::harness {
namespace {

// The numbers in this file are offsetof() over each version's Include/internal headers.
constexpr PythonLayout python_3_8{
    .minor_version = 8,
    .runtime = {.first_interpreter = 32},
    .interpreter = {.next = 0, .first_thread = 8},
    .thread = {.next = 8, .pthread = 176, .frame = 24},
    .frame = {.previous = 24, .code = 32, .instruction = 104},
    .code = {.file = 104, .name = 112, .first_line = 40, .line_table = 120}};

constexpr PythonLayout python_3_11{
    .minor_version = 11,
    .runtime = {.first_interpreter = 40},
    .interpreter = {.next = 0, .first_thread = 16},
    .thread = {.next = 8, .pthread = 152, .frame = 56, .native_id = 160, .frame_in_cframe = 8},
    .frame = {.previous = 48, .code = 32, .instruction = 56, .owner = 69},
    .code = {.file = 112, .name = 120, .first_line = 72, .line_table = 136, .bytecode = 184}};

constexpr PythonLayout python_3_12{
    .minor_version = 12,
    .runtime = {.first_interpreter = 40},
    .interpreter = {.next = 0, .first_thread = 72},
    .thread = {.next = 8, .pthread = 136, .frame = 56, .native_id = 144, .frame_in_cframe = 0},
    .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70},
    .code = {.file = 112, .name = 120, .first_line = 68, .line_table = 136, .bytecode = 192},
    .string = {.ascii_text = 40, .other_text = 56}};

// From 3.13, _PyRuntime starts with a table of offsets, _Py_DebugOffsets. The table's own shape is
// fixed only within a minor version.
std::optional<PythonLayout> published_layout(int minor_version, uint64_t runtime,
                                             const ProcessMemory& memory) {
  const auto table = memory.read<std::array<uint64_t, 81>>(runtime);
  if (!table || std::memcmp(table->data(), "xdebugpy", 8) != 0) return std::nullopt;
  const auto at = [&](size_t in_3_13, size_t in_3_14) {
    return (*table)[(minor_version == 13 ? in_3_13 : in_3_14) / 8];
  };
  PythonLayout layout{.minor_version = minor_version,
                      .runtime = {.first_interpreter = at(40, 40)},
                      .interpreter = {.next = at(64, 64), .first_thread = at(72, 72)},
                      .thread = {.next = at(168, 192),
                                 .pthread = at(192, 216),
                                 .frame = at(184, 208),
                                 .native_id = at(200, 224)},
                      .frame = {.previous = at(232, 256),
                                .code = at(240, 264),
                                .instruction = at(248, 272),
                                .owner = at(264, 288)},
                      .code = {.file = at(280, 320),
                               .name = at(288, 328),
                               .first_line = at(312, 352),
                               .line_table = at(304, 344),
                               .bytecode = at(344, 384)},
                      .object = {.type = at(360, 408), .size = at(520, 600), .bytes = at(528, 608)},
                      .string = {.length = at(552, 632),
                                 .state = at(544, 624),
                                 .ascii_text = at(560, 640),
                                 .other_text = at(560, 640) + 16}};
  const bool is_free_threaded = at(16, 16) != 0;
  if (minor_version == 14 && is_free_threaded) {
    layout.frame.bytecode_copy = (*table)[304 / 8];
    layout.code.bytecode_copies = (*table)[392 / 8];
    layout.string.kind_bit = 8;
  }
  return layout;
}

}  // namespace

std::optional<PythonLayout> python_layout(int minor_version, uint64_t runtime,
                                          const ProcessMemory& memory) {
  switch (minor_version) {
    case 8:
    case 9:
      return python_3_8;
    case 10: {
      PythonLayout layout = python_3_8;
      layout.minor_version = 10;
      layout.frame.instruction = 96;
      return layout;
    }
    case 11:
      return python_3_11;
    case 12:
      return python_3_12;
    case 13:
    case 14:
      return published_layout(minor_version, runtime, memory);
    default:
      return std::nullopt;
  }
}

}  // namespace llmbench::harness
