#pragma once

#include <filesystem>

#include "engine/abi/nccl.h"

namespace llmbench::engine {

// A library with NCCL's API, opened at run time so that one program can use NVIDIA's or hostccl.
// It stays loaded for the life of the process.
class NcclLibrary {
 public:
  explicit NcclLibrary(const std::filesystem::path& file);

  template <typename Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(find_address(symbol));
  }

  // Throws if `result` is a failure of `function`, with the library's own account of it.
  void check(ncclResult_t result, const char* function) const;

 private:
  void* find_address(const char* symbol) const;

  void* handle_;
};

}  // namespace llmbench::engine

// Finds a function by the name that declares it.
#define LLMBENCH_FIND(library, function) (library).find<decltype(function)>(#function)
