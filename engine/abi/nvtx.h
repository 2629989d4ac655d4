// The NVTX 3 injection ABI: how an instrumented binary hands its function table to a tool.
#pragma once

#include <cstddef>
#include <cstdint>

namespace llmbench::abi {

using NvtxFunction = void (*)();

// The tool reaches these through get_export_table(nvtx_callbacks_table).
struct NvtxCallbacks {
  size_t struct_size;
  // slots[id] points at the binary's pointer for function `id`, which the tool may overwrite.
  int (*get_module_slots)(int module, NvtxFunction*** slots, unsigned* slot_count);
};

using NvtxGetExportTable = const void* (*)(uint32_t table);
using NvtxInitializeInjection = int (*)(NvtxGetExportTable);

constexpr uint32_t nvtx_callbacks_table = 1;

namespace nvtx_core {
constexpr int module = 1;
constexpr unsigned range_push_ex = 8;
constexpr unsigned range_push_a = 9;
constexpr unsigned range_push_w = 10;
constexpr unsigned range_pop = 11;
constexpr unsigned slot_count = 16;
}  // namespace nvtx_core

namespace nvtx_domains {
constexpr int module = 5;
constexpr unsigned range_push_ex = 4;
constexpr unsigned range_pop = 5;
constexpr unsigned register_string_a = 10;
}  // namespace nvtx_domains

struct NvtxEventAttributes {
  enum class Message : int32_t { none, ascii, wide, registered };

  uint16_t version;
  uint16_t size;
  uint32_t category;
  int32_t color_type;
  uint32_t color;
  int32_t payload_type;
  int32_t reserved;
  uint64_t payload;
  Message message_type;
  const void* message;
};

}  // namespace llmbench::abi
