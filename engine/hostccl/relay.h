#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>
#include <vector>

#include "engine/hostccl/segment.h"

namespace llmbench::hostccl {

struct Packet;

// Stands in for shared memory between machines. Each rank has a segment of its own, and its relay
// repeats there, through MPI, what the peers write to theirs. It looks at no call's arguments.
class Relay {
 public:
  // Returns when all `size` ranks have joined with the same `id`. There is no timeout.
  Relay(const Segment& segment, uint64_t id, int size, int rank);
  ~Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  // Sends what this rank has written for `peer` since the last call. It never waits.
  void update(int peer);
  // Repeats a peer's update.
  void apply(const Packet& packet, std::string_view payload) const;

 private:
  // What a peer has been told of the two channels that it shares with this rank.
  struct Told {
    uint64_t written = 0;
    uint64_t read = 0;
    bool sender_connected = false;
    bool receiver_connected = false;
  };
  struct Peer {
    int process = 0;
    uint64_t splits = 0;
    Told told[2];  // by Traffic
  };

  void update(int peer, Traffic traffic);
  void send(int peer, Packet packet, std::string_view payload = {}) const;

  const Segment& segment_;
  uint64_t id_;
  int rank_;
  std::mutex mutex_;
  std::vector<Peer> peers_;
};

}  // namespace llmbench::hostccl
