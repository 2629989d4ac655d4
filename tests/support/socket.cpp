#include "tests/support/socket.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include <fmt/core.h>

namespace llmbench::test {
namespace {

sockaddr_in loopback(int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<uint16_t>(port)),
          .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

void check(int result, const char* action) {
  if (result != 0) throw std::system_error(errno, std::generic_category(), action);
}

}  // namespace

int connect_to_loopback(int port) {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address = loopback(port);
  check(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
  return fd;
}

Socket::~Socket() {
  close(fd_);
}

bool Socket::write_succeeds(std::string_view bytes) const {
  return send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool Socket::read_more() {
  std::array<char, 16384> buffer{};
  const ssize_t bytes = recv(fd_, buffer.data(), buffer.size(), 0);
  if (bytes > 0) pending_.append(buffer.data(), bytes);
  return bytes > 0;
}

std::string Socket::read_through(std::string_view marker) {
  while (pending_.find(marker) == std::string::npos && read_more()) {
  }
  const size_t found = pending_.find(marker);
  std::string taken =
      pending_.substr(0, found == std::string::npos ? found : found + marker.size());
  pending_.erase(0, taken.size());
  return taken;
}

std::string Socket::read_message() {
  std::string message = read_through("\r\n\r\n");
  constexpr std::string_view field = "Content-Length: ";
  const size_t at = message.find(field);
  const size_t length = at == std::string::npos ? 0 : std::stoul(message.substr(at + field.size()));
  while (pending_.size() < length && read_more()) {
  }
  message += pending_.substr(0, length);
  pending_.erase(0, length);
  return message;
}

std::string http_request(std::string_view method, std::string_view path, std::string_view body,
                         std::string_view version) {
  return fmt::format("{} {} HTTP/{}\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}", method,
                     path, version, body.size(), body);
}

Reply fetch(int port, std::string_view method, std::string_view path, std::string_view body) {
  Socket socket = Socket::connect_to(port);
  socket.write(http_request(method, path, body, "1.0"));
  const std::string head = socket.read_through("\r\n\r\n");
  return {std::stoi(head.substr(head.find(' '))), socket.read_to_end()};
}

MockServer::MockServer(std::function<void(Socket&)> handler)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = loopback(0);
  socklen_t length = sizeof address;
  check(bind(listener_, reinterpret_cast<sockaddr*>(&address), length), "bind");
  check(listen(listener_, 64), "listen");
  check(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &length), "getsockname");
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this, handler = std::move(handler)] {
    for (int fd = 0; (fd = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      Socket client(fd);
      handler(client);
    }
  });
}

MockServer::~MockServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

}  // namespace llmbench::test
