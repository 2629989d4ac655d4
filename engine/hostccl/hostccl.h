// hostccl is NCCL for host memory. Beside the NCCL API it exports streams, which on a GPU are the
// CUDA runtime's job. A stream runs its work in order on a thread of its own; the null stream is
// the calling thread's default one, so that ranks that are threads do not wait behind each other.
#pragma once

#include "engine/abi/nccl.h"

extern "C" {
#pragma GCC visibility push(default)

ncclResult_t hostcclStreamCreate(cudaStream_t* stream);
// Waits for the stream's work first.
ncclResult_t hostcclStreamDestroy(cudaStream_t stream);
ncclResult_t hostcclStreamLaunch(cudaStream_t stream, void (*function)(void*), void* argument);
ncclResult_t hostcclStreamSynchronize(cudaStream_t stream);
// ncclSuccess when all the work has ended, otherwise ncclInProgress.
ncclResult_t hostcclStreamQuery(cudaStream_t stream);

#pragma GCC visibility pop
}
