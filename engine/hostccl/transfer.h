#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/hostccl/call.h"
#include "engine/hostccl/communicator.h"

namespace llmbench::hostccl {

// One call in flight: a block of `count` elements to or from each peer that it involves. It never
// waits inside advance(), so a stream can run a whole group of them together.
class Transfer {
 public:
  // Checks the arguments, on this rank alone.
  Transfer(std::shared_ptr<Communicator> communicator, const Call& call);

  const Call& call() const { return call_; }
  Communicator& communicator() const { return *communicator_; }

  // On the host. As in NCCL, the first use of a peer blocks until that peer gets there too.
  void offer_connections() const;
  void await_connections() const;
  void enqueued();

  // On the stream. advance() returns whether anything moved.
  bool advance();
  bool ended() const { return ended_; }

 private:
  template <typename Byte>
  struct Flow {
    int peer;
    Channel* channel;
    Byte* data;
    size_t bytes_moved = 0;
  };

  void plan();
  void send_to(int peer, size_t block);
  void receive_from(int peer, size_t block);

  bool push(Flow<const std::byte>& flow) const;
  const std::byte* peek(const Flow<std::byte>& flow) const;
  void pop(Flow<std::byte>& flow) const;
  bool copy_in();
  bool reduce_in();
  size_t next_slice(size_t bytes_moved) const;
  void end();

  std::shared_ptr<Communicator> communicator_;
  Call call_;
  size_t block_bytes_ = 0;
  uint64_t flag_ = 0;
  uint64_t turn_ = 0;
  std::vector<Flow<const std::byte>> outgoing_;
  std::vector<Flow<std::byte>> incoming_;  // in rank order

  // This rank's own block, which is copied or reduced without a channel.
  const std::byte* own_input_ = nullptr;
  std::byte* own_output_ = nullptr;
  size_t own_bytes_moved_ = 0;

  void* profiler_event_ = nullptr;
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace llmbench::hostccl
