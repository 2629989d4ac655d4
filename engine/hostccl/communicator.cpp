#include "engine/hostccl/communicator.h"

#include <algorithm>
#include <vector>

#include "engine/hostccl/environment.h"
#include "engine/hostccl/error.h"

namespace llmbench::hostccl {
namespace {

bool corruption_is_selected() {
  return is_switched("HOSTCCL_ON_MISMATCH", "hang", "corrupt");
}

// As in NCCL, a rank on its own needs neither.
bool uses(const Membership& membership, Transport transport) {
  return membership.size > 1 && membership.transport == transport;
}

}  // namespace

Communicator::Communicator(Membership membership)
    : membership_(membership),
      corrupts_on_mismatch_(corruption_is_selected()),
      segment_(membership.id, size(), rank(), uses(membership, Transport::shared_memory)),
      relay_(uses(membership, Transport::mpi)
                 ? std::make_unique<Relay>(segment_, membership.id, size(), rank())
                 : nullptr),
      profiler_(membership.id, membership.size, membership.rank),
      turns_(1 + 2 * membership.size) {}

void Communicator::notify(int peer) const {
  if (relay_ != nullptr && peer != rank()) return relay_->update(peer);
  segment_.member(peer).doorbell.ring();
}

Communicator::Turns& Communicator::turns(const Call& call) {
  return turns_[call.is_p2p() ? 1 + 2 * call.root + (call.function == Function::send ? 1 : 0) : 0];
}

std::optional<Membership> Communicator::split(int color, int key) {
  // No rank can be two splits ahead of another, so two request slots are enough.
  Segment::Member& self = segment_.member(rank());
  const uint64_t number = self.splits.load() + 1;
  self.split_requests[number % 2] = {color, key};
  self.splits.store(number);
  for (int peer = 0; peer < size(); ++peer) notify(peer);

  std::vector<std::pair<int, int>> members;  // key and rank in the parent
  for (int peer = 0; peer < size(); ++peer) {
    const Segment::Member& member = segment_.member(peer);
    doorbell().wait([&] { return aborted() || member.splits.load() >= number; });
    if (aborted()) throw Error(ncclInvalidUsage, "the communicator was aborted");
    const auto request = member.split_requests[number % 2];
    if (request.color == color) members.emplace_back(request.key, peer);
  }
  if (color == ncclSplitNoColor) return std::nullopt;
  std::ranges::sort(members);
  const auto position = std::ranges::find(members, std::pair(key, rank())) - members.begin();
  return Membership{mix(mix(membership_.id, number), color), static_cast<int>(members.size()),
                    static_cast<int>(position), membership_.transport};
}

void Communicator::abort() {
  aborted_.store(true);
  doorbell().ring();
}

void Communicator::work_ended() {
  unfinished_.fetch_sub(1);
  doorbell().ring();
}

void Communicator::await_work() const {
  doorbell().wait([&] { return unfinished_.load() == 0; });
}

}  // namespace llmbench::hostccl
