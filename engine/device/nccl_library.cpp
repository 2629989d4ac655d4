#include "engine/device/nccl_library.h"

#include <dlfcn.h>

#include <stdexcept>

#include <fmt/core.h>

namespace llmbench::engine {

NcclLibrary::NcclLibrary(const std::filesystem::path& file)
    : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw std::runtime_error(fmt::format("cannot load {}", dlerror()));
}

void* NcclLibrary::find_address(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr)
    throw std::runtime_error(fmt::format("the NCCL library lacks {}", symbol));
  return address;
}

void NcclLibrary::check(ncclResult_t result, const char* function) const {
  if (result == ncclSuccess) return;
  throw std::runtime_error(fmt::format("{} failed with {}: {}", function,
                                       LLMBENCH_FIND(*this, ncclGetErrorString)(result),
                                       LLMBENCH_FIND(*this, ncclGetLastError)(nullptr)));
}

}  // namespace llmbench::engine
