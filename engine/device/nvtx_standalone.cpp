// NVTX's headers come with the CUDA Toolkit. Without it, this speaks the same injection protocol
// for the two functions that the engine uses.

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "engine/abi/nvtx.h"
#include "engine/device/nvtx.h"

namespace llmbench::engine {
namespace {

namespace core = abi::nvtx_core;

// Filled in by the tool.
std::array<abi::NvtxFunction, core::slot_count> functions;

int get_module_slots(int module, abi::NvtxFunction*** slots, unsigned* slot_count) {
  static std::array<abi::NvtxFunction*, core::slot_count> addresses;
  if (module != core::module) return 0;
  for (size_t id = 1; id < addresses.size(); ++id) addresses.at(id) = &functions.at(id);
  *slots = addresses.data();
  *slot_count = core::slot_count;
  return 1;
}

const void* get_export_table(uint32_t table) {
  static constexpr abi::NvtxCallbacks callbacks{sizeof callbacks, get_module_slots};
  return table == abi::nvtx_callbacks_table ? &callbacks : nullptr;
}

bool attach_tool() {
  const char* path = std::getenv("NVTX_INJECTION64_PATH");
  void* tool = path != nullptr ? dlopen(path, RTLD_LAZY) : nullptr;
  if (tool == nullptr) return false;
  const auto initialize =
      reinterpret_cast<abi::NvtxInitializeInjection>(dlsym(tool, "InitializeInjectionNvtx2"));
  return initialize != nullptr && initialize(get_export_table) != 0 &&
         functions[core::range_push_a] != nullptr && functions[core::range_pop] != nullptr;
}

bool tool_is_attached() {
  static const bool attached = attach_tool();
  return attached;
}

}  // namespace

NvtxRange::NvtxRange(const char* name) {
  if (tool_is_attached())
    reinterpret_cast<int (*)(const char*)>(functions[core::range_push_a])(name);
}

NvtxRange::~NvtxRange() {
  if (tool_is_attached()) reinterpret_cast<int (*)()>(functions[core::range_pop])();
}

}  // namespace llmbench::engine
