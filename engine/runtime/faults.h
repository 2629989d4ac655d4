// Defects to plant in the engine, so that there is something real to diagnose.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "engine/model/communicator.h"

namespace llmbench::engine {

struct Fault {
  enum class Kind { skip_call, wrong_op, wrong_size, wrong_dtype, wrong_root, wrong_reduce_op };

  // KIND[:rank=R,request=N,call=C]. Throws std::runtime_error that names what is wrong.
  static Fault parse(std::string_view spec, int ranks);

  Kind kind;
  int rank = 1;
  int64_t request = 1;  // it strikes in the first step that holds this request or a later one
  int64_t call = 2;     // at this all-reduce of the step; wrong_root takes the next broadcast
};

// Thrown by wrong_op. The rank's loop swallows it and starts on the next step, as a server with a
// catch-all around its model does, so the rank broadcasts while its peers all-reduce.
struct StepAbandoned {};

// Passes calls through, but for the one that the fault spoils.
class FaultyCommunicator final : public Communicator {
 public:
  FaultyCommunicator(std::unique_ptr<Communicator> inner, std::optional<Fault> fault);

  void begin_step(int64_t newest_request);

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  void all_reduce(void* data, size_t count, ncclDataType_t type, ncclRedOp_t op) override;
  void all_gather(const void* shard, void* whole, size_t count, ncclDataType_t type) override;
  void broadcast(void* data, size_t count, ncclDataType_t type, int root) override;

 private:
  std::unique_ptr<Communicator> inner_;
  std::optional<Fault> fault_;  // empty on other ranks, and once it has struck
  bool armed_ = false;
};

}  // namespace llmbench::engine
