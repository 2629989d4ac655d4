#pragma once

#include <cstdint>
#include <span>

#include "engine/abi/nccl.h"
#include "reports/trace/writer.h"
#include "tools/tracer/table.h"

namespace llmbench::tracer {

// One rank's end of a communicator. NCCL lets only one thread use it at a time, so its counters
// need no atomic updates. Never freed: another thread may abort it in the middle of a call.
struct Communicator {
  trace::DefinitionId id;
  trace::CommunicatorDefinition* shared;  // in the trace file
  uint64_t splits;
  bool reported_error;
  uint64_t* p2p_counts;  // [peer][is_send]; null while the size is unknown

  void set_shape(int size, int rank);
};

// Gives communicators identities on which all their ranks agree without talking, and gives each
// rank of the process its own lane. Anything here may return null, when a table is full.
class Communicators {
 public:
  // `lane` is the calling thread's, which a new rank takes unless a fellow member has it.
  Communicator* create(trace::Writer& writer, const ncclUniqueId& id, int size, int rank,
                       uint32_t lane);
  Communicator* split(trace::Writer& writer, Communicator& parent, int color);
  Communicator* shrink(trace::Writer& writer, Communicator& parent, std::span<const int> excluded);

  void bind(ncclComm_t handle, Communicator* communicator);

  // A handle whose creation was not seen gets a communicator with no identity.
  Communicator* find(trace::Writer& writer, ncclComm_t handle, uint32_t lane) {
    if (handle == nullptr) return nullptr;
    const uint64_t known = by_handle_.get(reinterpret_cast<uint64_t>(handle));
    return known != 0 ? reinterpret_cast<Communicator*>(known) : adopt(writer, handle, lane);
  }

 private:
  static Communicator* define(trace::Writer& writer, trace::CommunicatorDefinition definition);
  Communicator* adopt(trace::Writer& writer, ncclComm_t handle, uint32_t lane);
  uint64_t count_occurrence(uint64_t key);

  Table<15> by_handle_;
  Table<16> occurrences_;
  Table<16> lanes_taken_;  // identity to a mask of lanes
  pthread_mutex_t mutex_;
};

}  // namespace llmbench::tracer
