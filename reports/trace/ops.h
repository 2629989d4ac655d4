// What a record can say a call was. The numbers are stored in trace files: only append.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace llmbench::trace {

enum class Op : uint8_t {
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  bcast,
  reduce,
  all_to_all,
  gather,
  scatter,
  send,
  recv,
  group_start,
  group_end,
  group_simulate_end,
  get_unique_id,
  comm_init_rank,
  comm_init_rank_config,
  comm_init_rank_scalable,
  comm_init_all,
  comm_split,
  comm_shrink,
  comm_finalize,
  comm_destroy,
  comm_abort,
  comm_revoke,
  mem_alloc,
  mem_free,
  comm_register,
  comm_deregister,
  comm_window_register,
  comm_window_deregister,
  red_op_create_pre_mul_sum,
  red_op_destroy,
  comm_get_async_error,
  comm_count,
  comm_cu_device,
  comm_user_rank,
  get_version,
};

// NCCL's function names, in the order of Op.
inline constexpr std::array op_symbols{"ncclAllReduce",
                                       "ncclAllGather",
                                       "ncclReduceScatter",
                                       "ncclBroadcast",
                                       "ncclBcast",
                                       "ncclReduce",
                                       "ncclAlltoAll",
                                       "ncclGather",
                                       "ncclScatter",
                                       "ncclSend",
                                       "ncclRecv",
                                       "ncclGroupStart",
                                       "ncclGroupEnd",
                                       "ncclGroupSimulateEnd",
                                       "ncclGetUniqueId",
                                       "ncclCommInitRank",
                                       "ncclCommInitRankConfig",
                                       "ncclCommInitRankScalable",
                                       "ncclCommInitAll",
                                       "ncclCommSplit",
                                       "ncclCommShrink",
                                       "ncclCommFinalize",
                                       "ncclCommDestroy",
                                       "ncclCommAbort",
                                       "ncclCommRevoke",
                                       "ncclMemAlloc",
                                       "ncclMemFree",
                                       "ncclCommRegister",
                                       "ncclCommDeregister",
                                       "ncclCommWindowRegister",
                                       "ncclCommWindowDeregister",
                                       "ncclRedOpCreatePreMulSum",
                                       "ncclRedOpDestroy",
                                       "ncclCommGetAsyncError",
                                       "ncclCommCount",
                                       "ncclCommCuDevice",
                                       "ncclCommUserRank",
                                       "ncclGetVersion"};
constexpr size_t op_count = op_symbols.size();
static_assert(op_count == static_cast<size_t>(Op::get_version) + 1);

constexpr bool is_collective(Op op) {
  return op <= Op::scatter;
}
constexpr bool is_p2p(Op op) {
  return op == Op::send || op == Op::recv;
}
constexpr bool moves_data(Op op) {
  return op <= Op::recv;
}
constexpr bool creates_communicator(Op op) {
  return op >= Op::comm_init_rank && op <= Op::comm_shrink;
}

// ncclBcast is an in-place ncclBroadcast, and ranks may mix the two.
constexpr Op canonical(Op op) {
  return op == Op::bcast ? Op::broadcast : op;
}

// Data types, reductions and results keep NCCL's numbers, or take this one where they do not apply.
constexpr uint8_t absent = 0xff;
// Any reduction that the program made. Their handles differ between ranks.
constexpr uint8_t custom_reduction = 5;
constexpr uint8_t result_success = 0;
constexpr uint8_t result_in_progress = 7;

constexpr std::string_view op_name(Op op) {
  const auto index = static_cast<size_t>(op);
  return index < op_count ? op_symbols[index] + std::string_view("nccl").size() : "unknown";
}

constexpr std::string_view type_name(uint8_t type) {
  constexpr std::array names{"int8", "uint8", "int32", "uint32", "int64",    "uint64",
                             "f16",  "f32",   "f64",   "bf16",   "fp8_e4m3", "fp8_e5m2"};
  return type < names.size() ? names[type] : "unknown";
}

constexpr uint64_t type_bytes(uint8_t type) {
  constexpr std::array sizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return type < sizes.size() ? sizes[type] : 1;
}

constexpr std::string_view reduction_name(uint8_t reduction) {
  constexpr std::array names{"sum", "prod", "max", "min", "avg", "custom"};
  return reduction < names.size() ? names[reduction] : "unknown";
}

constexpr std::string_view result_name(uint8_t result) {
  constexpr std::array names{"success",          "cuda_error",    "system_error", "internal_error",
                             "invalid_argument", "invalid_usage", "remote_error", "in_progress"};
  return result < names.size() ? names[result] : "unknown";
}

}  // namespace llmbench::trace
