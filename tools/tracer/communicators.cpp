#include "tools/tracer/communicators.h"

#include <bit>
#include <initializer_list>

#include "tools/tracer/permanent.h"

namespace llmbench::tracer {

void Communicator::set_shape(int size, int rank) {
  if (size < 1 || size > trace::max_communicator_size || rank < 0 || rank >= size) return;
  const trace::SlowPath slow;
  p2p_counts = static_cast<uint64_t*>(allocate_permanent(2 * sizeof(uint64_t) * size));
  shared->rank = rank;
  trace::store_shared(shared->size, size);
}

Communicator* Communicators::define(trace::Writer& writer, trace::CommunicatorDefinition definition,
                                    std::string_view tail) {
  const trace::DefinitionId id =
      writer.define(trace::DefinitionKind::communicator, definition, tail);
  if (id == 0) return nullptr;
  const trace::SlowPath slow;
  auto* communicator = static_cast<Communicator*>(allocate_permanent(sizeof(Communicator)));
  if (communicator != nullptr) *communicator = {id, &writer.communicator(id)};
  return communicator;
}

uint64_t Communicators::count_occurrence(uint64_t key) {
  const uint64_t count = occurrences_.get(key) + 1;
  occurrences_.set(key, count);
  return count;
}

// NCCL does not say which of a process's ranks a new communicator is for. The one certainty is that
// two members of a communicator are different ranks; the rest is how programs are usually written.
uint32_t Communicators::choose_lane(uint64_t identity, uint64_t shape, ThreadLanes thread) const {
  const uint64_t open = ~lanes_taken_.get(identity);
  const bool is_new_thread = thread.used == 0;
  const uint64_t same_place = lanes_by_shape_.get(shape);
  for (const uint64_t candidates : {
           std::has_single_bit(thread.used) ? thread.used : 0,  // a thread that serves one rank
           is_new_thread ? same_place & ~lanes_with_own_thread_ : same_place,
           std::has_single_bit(lanes_used_) ? lanes_used_ : 0,  // a process that is one rank
           is_new_thread ? ~lanes_used_ : UINT64_MAX,
       }) {
    if ((candidates & open) != 0) return std::countr_zero(candidates & open);
  }
  return trace::max_lanes;
}

Communicator* Communicators::create(trace::Writer& writer, const ncclUniqueId& id, int size,
                                    int rank, ThreadLanes thread) {
  const trace::SlowPath slow(&mutex_);
  // NCCL_COMM_ID makes every id the same, so the identity also counts the id's uses.
  const uint64_t id_hash = hash_bytes({id.internal, sizeof id.internal});
  const uint64_t id_use = mix(id_hash, rank);
  const uint64_t identity = mix(id_hash, count_occurrence(id_use));

  const uint64_t shape = mix(mix(0, size), rank);
  const uint32_t lane = choose_lane(identity, shape, thread);
  if (!writer.add_lanes_through(lane)) {
    writer.raise(trace::flag::tables_full);
    return nullptr;
  }
  const uint64_t mask = uint64_t{1} << lane;
  lanes_taken_.set(identity, lanes_taken_.get(identity) | mask);
  if (lanes_by_shape_.get(shape) == 0) lanes_by_shape_.set(shape, mask);
  if (thread.used == 0 && (lanes_used_ & mask) == 0) lanes_with_own_thread_ |= mask;
  if ((thread.used & ~mask) != 0) lanes_with_own_thread_ &= ~thread.used;
  lanes_used_ |= mask;

  Communicator* communicator = define(writer, {.identity = identity, .lane = lane});
  if (communicator == nullptr) return nullptr;
  communicator->id_use = id_use;
  communicator->set_shape(size, rank);
  return communicator;
}

void Communicators::retract(const Communicator& communicator) {
  const trace::SlowPath slow(&mutex_);
  const trace::CommunicatorDefinition& shared = *communicator.shared;
  if (const uint64_t uses = occurrences_.get(communicator.id_use))
    occurrences_.set(communicator.id_use, uses - 1);
  lanes_taken_.set(shared.identity,
                   lanes_taken_.get(shared.identity) & ~(uint64_t{1} << shared.lane));
}

Communicator* Communicators::split(trace::Writer& writer, Communicator& parent, int color) {
  const uint64_t number = ++parent.splits;
  if (color == ncclSplitNoColor) return nullptr;
  const uint64_t inherited = parent.shared->identity;
  return define(writer, {.identity = inherited != 0 ? mix(mix(inherited, number), color) : 0,
                         .parent = parent.id,
                         .lane = parent.shared->lane});
}

// The excluded ranks take no part, so only shrinks with the same exclusions can be counted.
Communicator* Communicators::shrink(trace::Writer& writer, Communicator& parent,
                                    std::span<const int> excluded) {
  const trace::SlowPath slow(&mutex_);
  uint64_t exclusions = 0;  // a sum, since ranks may list them in any order
  for (const int rank : excluded) exclusions += mix(1, rank);
  const uint64_t number = count_occurrence(mix(mix(exclusions, 0), parent.id));
  const uint64_t inherited = parent.shared->identity;
  return define(writer, {.identity = inherited != 0 ? mix(mix(inherited, exclusions), number) : 0,
                         .parent = parent.id,
                         .lane = parent.shared->lane});
}

Communicator* Communicators::create_process_group(trace::Writer& writer, uint64_t identity,
                                                  int size, int rank, const Communicator* parent,
                                                  std::span<const int32_t> ranks_in_parent) {
  Communicator* group = define(
      writer,
      {.identity = identity, .parent = parent != nullptr ? parent->id : 0, .is_process_group = 1},
      {reinterpret_cast<const char*>(ranks_in_parent.data()), ranks_in_parent.size_bytes()});
  if (group != nullptr) group->set_shape(size, rank);
  return group;
}

void Communicators::bind(ncclComm_t handle, Communicator* communicator) {
  if (handle == nullptr) return;
  const trace::SlowPath slow(&mutex_);
  by_handle_.set(reinterpret_cast<uint64_t>(handle), reinterpret_cast<uint64_t>(communicator));
}

Communicator* Communicators::adopt(trace::Writer& writer, ncclComm_t handle, uint32_t lane) {
  if (writer.raised(trace::flag::tables_full)) return nullptr;
  Communicator* communicator = define(writer, {.lane = lane});
  bind(handle, communicator);
  return communicator;
}

}  // namespace llmbench::tracer
