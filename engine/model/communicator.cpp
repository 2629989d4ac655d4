#include "engine/model/communicator.h"

namespace llmbench::engine {
namespace {

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const Device& device, const ncclUniqueId& id, int size, int rank)
      : nccl_(device.nccl()), stream_(device.stream()), size_(size), rank_(rank) {
    nccl_.check(LLMBENCH_FIND(nccl_, ncclCommInitRank)(&comm_, size, id, rank), "ncclCommInitRank");
  }

  ~NcclCommunicator() override { destroy_(comm_); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_reduce(void* data, size_t count, ncclDataType_t type, ncclRedOp_t op) override {
    nccl_.check(all_reduce_(data, data, count, type, op, comm_, stream_), "ncclAllReduce");
  }

  void all_gather(const void* shard, void* whole, size_t count, ncclDataType_t type) override {
    nccl_.check(all_gather_(shard, whole, count, type, comm_, stream_), "ncclAllGather");
  }

  void broadcast(void* data, size_t count, ncclDataType_t type, int root) override {
    nccl_.check(broadcast_(data, data, count, type, root, comm_, stream_), "ncclBroadcast");
  }

 private:
  const NcclLibrary& nccl_;
  decltype(&ncclAllReduce) all_reduce_ = LLMBENCH_FIND(nccl_, ncclAllReduce);
  decltype(&ncclAllGather) all_gather_ = LLMBENCH_FIND(nccl_, ncclAllGather);
  decltype(&ncclBroadcast) broadcast_ = LLMBENCH_FIND(nccl_, ncclBroadcast);
  decltype(&ncclCommDestroy) destroy_ = LLMBENCH_FIND(nccl_, ncclCommDestroy);
  cudaStream_t stream_;
  ncclComm_t comm_ = nullptr;
  int size_;
  int rank_;
};

}  // namespace

ncclUniqueId make_unique_id(const Device& device) {
  ncclUniqueId id{};
  device.nccl().check(LLMBENCH_FIND(device.nccl(), ncclGetUniqueId)(&id), "ncclGetUniqueId");
  return id;
}

std::unique_ptr<Communicator> join_group(const Device& device, const ncclUniqueId& id, int size,
                                         int rank) {
  return std::make_unique<NcclCommunicator>(device, id, size, rank);
}

}  // namespace llmbench::engine
