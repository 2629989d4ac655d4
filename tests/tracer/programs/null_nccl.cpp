// An NCCL that does nothing, for measuring the tracer alone. Like NVIDIA's, it exports a `p` twin
// that no tool intercepts, and gives a plugin the events that belong to the calling thread.

#include <dlfcn.h>

#include <cstdlib>
#include <initializer_list>

#include "engine/abi/nccl.h"
#include "engine/abi/nccl_profiler.h"

namespace abi = llmbench::abi;

struct ncclComm {
  const abi::Profiler* plugin;
  void* context;
  abi::ProfilerEvent event;  // reused: clearing one is a cost of NCCL's, not of the tracer's
};

// A communicator of more than one rank takes the plugin.
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId /*id*/, int rank) {
  *comm = new ncclComm{};
  if (const char* file = std::getenv("NCCL_PROFILER_PLUGIN"); file != nullptr && size > 1) {
    (*comm)->plugin = static_cast<abi::Profiler*>(dlsym(dlopen(file, RTLD_NOW), "ncclProfiler_v5"));
    int mask = 0;
    (*comm)->plugin->init(&(*comm)->context, 1, &mask, nullptr, 1, size, rank, nullptr);
  }
  return ncclSuccess;
}

ncclResult_t ncclGetVersion(int* version) {
  *version = 7;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* /*input*/, void* /*output*/, size_t /*count*/,
                           ncclDataType_t /*type*/, ncclRedOp_t /*op*/, ncclComm_t comm,
                           cudaStream_t /*stream*/) {
  if (comm->plugin == nullptr) return ncclSuccess;
  void* handle = nullptr;
  for (const uint64_t type : {abi::profiler_event::coll_api, abi::profiler_event::coll}) {
    comm->event.type = type;
    comm->event.parent = handle;
    comm->event.coll.channels = 1;
    comm->plugin->start_event(comm->context, &handle, &comm->event);
    comm->plugin->stop_event(handle);
  }
  return ncclSuccess;
}

extern "C"
    [[gnu::alias("ncclAllReduce")]] decltype(ncclAllReduce) pncclAllReduce;  // NOLINT(*-naming)
