#pragma once

#include <cstddef>
#include <memory>

#include "engine/device/device.h"

namespace llmbench::engine {

// The collectives of a tensor-parallel group, enqueued on the device's stream. A group of one makes
// the same calls, so there is one path through the model.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual void all_reduce(void* data, size_t count, ncclDataType_t type, ncclRedOp_t op) = 0;
  virtual void all_gather(const void* shard, void* whole, size_t count, ncclDataType_t type) = 0;
  virtual void broadcast(void* data, size_t count, ncclDataType_t type, int root) = 0;
};

ncclUniqueId make_unique_id(const Device& device);

// Blocks until all `size` ranks have joined. `device` must outlive the result.
std::unique_ptr<Communicator> join_group(const Device& device, const ncclUniqueId& id, int size,
                                         int rank);

}  // namespace llmbench::engine
