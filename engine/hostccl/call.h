#pragma once

#include <cstddef>

#include "engine/abi/nccl.h"

namespace llmbench::hostccl {

enum class Function {
  broadcast,
  reduce,
  all_gather,
  reduce_scatter,
  all_reduce,
  all_to_all,
  gather,
  scatter,
  send,
  receive,
};
constexpr size_t function_count = 10;

// The arguments of one call that moves data.
struct Call {
  Function function;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  cudaStream_t stream;
  int root = 0;  // the peer of a send or a receive
  ncclRedOp_t op = ncclSum;

  bool is_p2p() const { return function == Function::send || function == Function::receive; }
  bool reduces() const {
    return function == Function::reduce || function == Function::reduce_scatter ||
           function == Function::all_reduce;
  }
};

}  // namespace llmbench::hostccl
