#include "tools/tracer/kernels/cupti_library.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace llmbench::tracer {
namespace {

using Path = std::array<char, PATH_MAX>;

// The first loaded library whose file name begins so. Empty if there is none.
Path path_of_loaded(const char* prefix) {
  struct Search {
    const char* prefix;
    Path path;
  } search{prefix, {}};
  const auto visit = [](dl_phdr_info* object, size_t /*bytes*/, void* data) {
    auto& [wanted, path] = *static_cast<Search*>(data);
    const char* slash = std::strrchr(object->dlpi_name, '/');
    if (slash == nullptr || std::strncmp(slash + 1, wanted, std::strlen(wanted)) != 0) return 0;
    return std::snprintf(path.data(), path.size(), "%s", object->dlpi_name);
  };
  dl_iterate_phdr(visit, &search);
  return search.path;
}

void* open_in(const char* folder, const char* below) {
  for (const int major : {13, 12}) {
    Path path{};
    if (std::snprintf(path.data(), path.size(), "%s%slibcupti.so.%d", folder, below, major) >=
        std::ssize(path))
      continue;
    if (void* library = dlopen(path.data(), RTLD_LAZY)) return library;
  }
  return nullptr;
}

// As pip, conda and the Toolkit lay them out.
void* open_beside_cuda_libraries() {
  for (const char* neighbour : {"libcudart.so", "libcublas.so", "libnccl.so"}) {
    Path folder = path_of_loaded(neighbour);
    if (folder[0] == '\0') continue;
    *std::strrchr(folder.data(), '/') = '\0';
    for (const char* below : {"/", "/../../cuda_cupti/lib/", "/../../cu13/lib/",
                              "/../extras/CUPTI/lib64/", "/../../../extras/CUPTI/lib64/"}) {
      if (void* library = open_in(folder.data(), below)) return library;
    }
  }
  return nullptr;
}

void* open_installed() {
  if (void* library = open_in("", "")) return library;
  for (const char* toolkit : std::array<const char*, 3>{
           std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), "/usr/local/cuda"}) {
    if (toolkit == nullptr) continue;
    for (const char* below : {"/lib64/", "/extras/CUPTI/lib64/"}) {
      if (void* library = open_in(toolkit, below)) return library;
    }
  }
  return nullptr;
}

void* open_cupti() {
  if (void* library = loaded_cupti()) return library;
  const char* chosen = std::getenv("LLMBENCH_CUPTI");
  if (chosen != nullptr && *chosen != '\0') return dlopen(chosen, RTLD_LAZY);
  if (void* library = open_beside_cuda_libraries()) return library;
  // Python may yet import a package with a CUPTI of its own, and the loader would hand it ours.
  return dlsym(RTLD_DEFAULT, "Py_IsInitialized") == nullptr ? open_installed() : nullptr;
}

}  // namespace

void* loaded_cupti() {
  for (const char* prefix : {"libcupti.so", "libcupti-"}) {
    const Path path = path_of_loaded(prefix);
    if (path[0] != '\0') return dlopen(path.data(), RTLD_LAZY | RTLD_NOLOAD);
  }
  return nullptr;
}

const char* load_cupti(cupti::Api& api) {
  void* library = open_cupti();
  if (library == nullptr)
    return "libcupti was not found. Install it, or set LLMBENCH_CUPTI to its path";
  const auto find = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    return function != nullptr;
  };
  const bool is_whole =
      find(api.get_version, "cuptiGetVersion") &&
      find(api.get_result_string, "cuptiGetResultString") &&
      find(api.subscribe, "cuptiSubscribe") && find(api.unsubscribe, "cuptiUnsubscribe") &&
      find(api.register_callbacks, "cuptiActivityRegisterCallbacks") &&
      find(api.set_attribute, "cuptiActivitySetAttribute") &&
      find(api.enable, "cuptiActivityEnable") && find(api.disable, "cuptiActivityDisable") &&
      find(api.flush_all, "cuptiActivityFlushAll") &&
      find(api.get_next_record, "cuptiActivityGetNextRecord");
  uint32_t version = 0;
  // In CUPTI 13.5, even this needs a driver that suits it.
  if (is_whole && api.get_version(&version) != cupti::success)
    return "CUPTI does not start. Set LLMBENCH_CUPTI to a libcupti that suits the driver";
  return version >= cupti::oldest_version && version <= cupti::newest_version
             ? nullptr
             : "its libcupti is not that of CUDA 12.6 to 13, which llmbench can use";
}

}  // namespace llmbench::tracer
