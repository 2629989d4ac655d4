#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace llmbench::engine {

// An open file.
class Descriptor {
 public:
  Descriptor(std::string path, int flags)
      : path_(std::move(path)), fd_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    if (fd_ < 0) fail("open");
  }
  ~Descriptor() { ::close(fd_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return fd_; }

  // Throws for the system call that has just failed.
  [[noreturn]] void fail(const char* action) const {
    const int error = errno;
    throw std::system_error(error, std::generic_category(), path_ + ": cannot " + action);
  }

 private:
  std::string path_;
  int fd_;
};

}  // namespace llmbench::engine
