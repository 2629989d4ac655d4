#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace llmbench::hostccl {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

// Gives all the ranks that share `id` the same unnamed, zeroed file of `bytes` in /dev/shm.
// Rank 0 makes it, and hands it out over an abstract Unix socket once everyone has connected.
Descriptor meet(uint64_t id, int size, int rank, size_t bytes);

}  // namespace llmbench::hostccl
