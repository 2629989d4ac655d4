// Someone else's interposer, which would call itself for ever if RTLD_NEXT were resolved wrongly.

#include <dlfcn.h>
#include <unistd.h>

extern "C" int getpagesize() noexcept {
  return reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "getpagesize"))() + 1;
}
