// Plain blocking sockets on loopback, so that tests share no HTTP code with the product.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace llmbench::test {

// A connected descriptor.
int connect_to_loopback(int port);

class Socket {
 public:
  static Socket connect_to(int port) { return Socket(connect_to_loopback(port)); }
  explicit Socket(int fd) : fd_(fd) {}
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  void write(std::string_view bytes) const { write_succeeds(bytes); }
  bool write_succeeds(std::string_view bytes) const;
  // Everything through the next `marker`, or to the end of the stream.
  std::string read_through(std::string_view marker);
  std::string read_to_end() { return read_through({"\0never", 6}); }
  // A request or a reply that has a Content-Length, or no body.
  std::string read_message();

 private:
  bool read_more();

  int fd_;
  std::string pending_;
};

struct Reply {
  int status;
  std::string body;
};

std::string http_request(std::string_view method, std::string_view path, std::string_view body = {},
                         std::string_view version = "1.1");
// As HTTP/1.0, so that a streamed body has no chunk framing.
Reply fetch(int port, std::string_view method, std::string_view path, std::string_view body = {});

// Serves one connection at a time, and closes each when the handler returns.
class MockServer {
 public:
  explicit MockServer(std::function<void(Socket&)> handler);
  ~MockServer();

  std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }

 private:
  int listener_;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace llmbench::test
