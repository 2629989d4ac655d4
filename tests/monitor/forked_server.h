#pragma once

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <utility>

namespace llmbench::test {

// A child that runs `start`, and then `handle` for each request. Make it before any thread.
class ForkedServer {
 public:
  explicit ForkedServer(
      const std::function<void()>& handle, const std::function<void()>& start = [] {}) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    pid_ = fork();
    socket_ = ends[pid_ == 0 ? 1 : 0];
    close(ends[pid_ == 0 ? 0 : 1]);
    if (pid_ == 0) {
      setpgid(0, 0);
      start();
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      for (; signal() && await(); handle()) {
      }
      _exit(0);
    }
    started_ = await();
  }

  ~ForkedServer() {
    end();
    close(socket_);
  }
  ForkedServer(const ForkedServer&) = delete;
  ForkedServer& operator=(const ForkedServer&) = delete;

  pid_t pid() const { return pid_; }
  bool started() const { return started_; }
  // False if the child ended instead of answering.
  bool request() const { return signal() && await(); }

  void end() {
    if (std::exchange(reaped_, true)) return;
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

 private:
  bool signal() const { return send(socket_, "x", 1, MSG_NOSIGNAL) == 1; }
  bool await() const {
    char byte = 0;
    return recv(socket_, &byte, 1, 0) == 1;
  }

  pid_t pid_;
  int socket_;
  bool started_ = false;
  bool reaped_ = false;
};

}  // namespace llmbench::test
