#pragma once

#include <memory>
#include <optional>

#include "engine/model/communicator.h"
#include "engine/runtime/faults/fault.h"

namespace llmbench::engine {

// Thrown by wrong_op. The rank's loop swallows it and starts on the next step, as a server with a
// catch-all around its model does, so the rank broadcasts while its peers all-reduce.
struct StepAbandoned {};

// Passes calls through, but for the one at which the fault strikes.
class FaultyCommunicator final : public Communicator {
 public:
  FaultyCommunicator(std::unique_ptr<Communicator> inner, Device& device,
                     const std::optional<Fault>& fault);

  void begin_step(int64_t newest_request);
  void skip_broadcasts(bool skip) { skips_broadcasts_ = skip; }

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  void all_reduce(void* data, size_t count, ncclDataType_t type, ncclRedOp_t op) override;
  void all_gather(const void* shard, void* whole, size_t count, ncclDataType_t type) override;
  void broadcast(void* data, size_t count, ncclDataType_t type, int root) override;

 private:
  std::unique_ptr<Communicator> inner_;
  Device& device_;
  std::optional<Fault> fault_;  // empty on other ranks, and once it has struck
  bool armed_ = false;
  bool skips_broadcasts_ = false;
};

}  // namespace llmbench::engine
