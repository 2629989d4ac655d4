// Does not link NCCL. It prints what the dynamic loader tells it, which tracing must not change.
// Usage: loader_job LIBRARY..., each built from private_user.cpp against some NCCL

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <initializer_list>

#include "engine/abi/nccl.h"

namespace {

void probe(const char* label, void* scope, const char* symbol) {
  const bool found = dlsym(scope, symbol) != nullptr;
  std::printf("%s: found %d, error %d\n", label, found, dlerror() != nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  std::printf("page size %d\n", getpagesize());
  probe("default scope", RTLD_DEFAULT, "ncclAllReduce");
  probe("next", RTLD_NEXT, "ncclAllReduce");
  probe("main program", dlopen(nullptr, RTLD_NOW), "ncclAllReduce");

  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    for (const char* name : {"version_by_linking", "version_by_default_scope", "finds_itself"}) {
      std::printf("%s %d\n", name, reinterpret_cast<int (*)()>(dlsym(library, name))());
    }
    probe("a function that it lacks", library, "ncclCommShrink");
    auto* get_version =
        reinterpret_cast<decltype(&ncclGetVersion)>(dlsym(library, "ncclGetVersion"));
    int version = 0;
    errno = EDOM;
    get_version(&version);
    std::printf("version %d, errno kept %d\n", version, errno == EDOM);
    std::printf("closed %d\n", dlclose(library));
  }
}
