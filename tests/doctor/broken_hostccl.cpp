// hostccl with an old version number, and an all-reduce that fails as BROKEN_ALL_REDUCE says.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

#include "engine/abi/nccl.h"

ncclResult_t ncclGetVersion(int* version) {
  *version = 21805;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                           cudaStream_t) {
  const char* defect = std::getenv("BROKEN_ALL_REDUCE");
  if (defect == std::string_view("hang")) pause();
  if (defect == std::string_view("die")) raise(SIGKILL);
  return ncclSuccess;
}
