// The sockets of a process's network namespace.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

namespace llmbench::harness {

struct Endpoint {
  std::string host;  // numeric; for a Unix socket, its path
  int port = 0;
};

struct SocketInfo {
  std::string protocol;  // tcp, udp or unix
  Endpoint local;
  Endpoint remote;
  bool listens = false;

  // "tcp 127.0.0.1:5000 -> 10.0.0.2:80"
  std::string text() const;
};

// By their links in /proc/PID/fd, such as "socket:[4711]".
using SocketTable = std::map<std::string, SocketInfo>;

SocketTable read_sockets(pid_t pid);

}  // namespace llmbench::harness
