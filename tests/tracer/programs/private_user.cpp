// Links NCCL and is opened as RTLD_LOCAL, as PyTorch's libraries are.

#include <dlfcn.h>

#include "engine/abi/nccl.h"

extern "C" int version_by_linking() {
  int version = 0;
  return ncclGetVersion(&version) == ncclSuccess ? version : -1;
}

extern "C" int version_by_default_scope() {
  auto* get = reinterpret_cast<decltype(&ncclGetVersion)>(dlsym(RTLD_DEFAULT, "ncclGetVersion"));
  int version = 0;
  return get != nullptr && get(&version) == ncclSuccess ? version : -1;
}

extern "C" int finds_itself() {
  return dlsym(RTLD_DEFAULT, "finds_itself") != nullptr ? 1 : 0;
}
