#pragma once

#include <cstddef>
#include <span>

#include "engine/abi/nccl.h"

namespace llmbench::hostccl {

size_t element_bytes(ncclDataType_t type);
bool can_reduce(ncclDataType_t type);

// Combines the inputs in the order given, so that every rank gets the same bits. 16-bit floats
// accumulate in 32 bits. `output` may be one of the inputs.
void reduce(std::span<const std::byte* const> inputs, std::byte* output, size_t bytes,
            ncclDataType_t type, ncclRedOp_t op);

}  // namespace llmbench::hostccl
