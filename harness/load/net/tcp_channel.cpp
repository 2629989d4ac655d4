#include "harness/load/net/tcp_channel.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <system_error>
#include <utility>

#include "harness/load/net/arrival_clock.h"

namespace llmbench::harness {
namespace {

using ReadBuffer = std::array<char, size_t{64} << 10>;

int64_t in_ns(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// Zero if there is none: some sandboxes give none, and Linux takes a moment to start stamping.
int64_t stamp_of(const msghdr& message) {
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != SCM_TIMESTAMPNS) return 0;
  timespec stamp{};
  std::memcpy(&stamp, CMSG_DATA(header), sizeof stamp);
  return in_ns(stamp);
}

int64_t arrival_of(const msghdr& message, int64_t earliest_ns) {
  thread_local ArrivalClock clock;
  timespec wall{};
  const int64_t before_ns = now_ns();
  clock_gettime(CLOCK_REALTIME, &wall);
  clock.observe(before_ns, in_ns(wall), now_ns());
  return clock.convert(stamp_of(message), earliest_ns);
}

}  // namespace

Address Address::at_port(uint16_t port) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  Address other = *this;
  const uint16_t in_network_order = htons(port);
  std::memcpy(reinterpret_cast<char*>(&other.bytes) + offsetof(sockaddr_in, sin_port),
              &in_network_order, sizeof in_network_order);
  return other;
}

bool Address::is_routable() const {
  // Connecting a datagram socket chooses a route and sends nothing.
  const int fd = socket(bytes.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno != EAFNOSUPPORT;
  const bool routable = connect(fd, get(), size) == 0;
  close(fd);
  return routable;
}

std::vector<Address> resolve(const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found);
  // A bare root or image has no /etc/hosts. With no name, the answer is the loopback addresses.
  if (error != 0 && host == "localhost") error = getaddrinfo(nullptr, port.c_str(), &hints, &found);
  if (error != 0) throw std::runtime_error("cannot resolve " + host + ": " + gai_strerror(error));
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back({.size = entry->ai_addrlen});
    std::memcpy(&addresses.back().bytes, entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(found);
  return addresses;
}

TcpChannel::TcpChannel(EventLoop& loop, const Address& address,
                       std::function<void(int)> on_connected)
    : QueuedChannel(loop),
      on_connected_(std::make_shared<std::function<void(int)>>(std::move(on_connected))) {
  loop.read_ahead();
  fd_ = socket(address.bytes.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd_ >= 0) {
    const int on = 1;
    setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd_, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
    if (connect(fd_, address.get(), address.size) == 0 || errno == EINPROGRESS) {
      loop.watch(fd_, EPOLLOUT, *this);
      return;
    }
  }
  const int error = errno;
  loop.at(now_ns(), [error, wanted = std::weak_ptr(on_connected_)] {
    if (const auto callback = wanted.lock()) (*callback)(error);
  });
}

TcpChannel::~TcpChannel() {
  if (fd_ < 0) return;
  loop().forget(fd_);
  close(fd_);
}

void TcpChannel::write(std::string_view bytes) {
  if (has_ended()) return;
  if (output_.empty()) {
    bytes.remove_prefix(transmit(bytes));
    if (!bytes.empty()) loop().watch(fd_, EPOLLIN | EPOLLOUT, *this);
  }
  output_.append(bytes);
  loop().read_ahead();
}

bool TcpChannel::is_hung_up() const {
  pollfd question{.fd = fd_, .events = POLLRDHUP};
  return has_ended() || poll(&question, 1, 0) > 0;
}

void TcpChannel::on_ready(uint32_t events) {
  if (on_connected_) {
    int error = 0;
    socklen_t size = sizeof error;
    if ((events & EPOLLERR) != 0) getsockopt(fd_, SOL_SOCKET, SO_ERROR, &error, &size);
    loop().watch(fd_, EPOLLIN, *this);
    return (*std::exchange(on_connected_, nullptr))(error);
  }
  if ((events & EPOLLOUT) != 0) {
    output_sent_ += transmit(std::string_view(output_).substr(output_sent_));
    if (output_sent_ == output_.size()) {
      std::string().swap(output_);
      output_sent_ = 0;
      loop().watch(fd_, EPOLLIN, *this);
    }
  }
  if (events == EPOLLOUT) return;
  prefetch();
  ReadBuffer buffer;
  const std::string_view bytes = receive(buffer);
  if (!bytes.empty()) deliver(bytes, arrived_ns_);
}

void TcpChannel::read_ahead() {
  if (on_connected_) return;
  ReadBuffer buffer;
  const std::string_view bytes = receive(buffer);
  if (!bytes.empty()) hold(bytes, arrived_ns_);
}

std::string_view TcpChannel::receive(std::span<char> buffer) {
  iovec room{buffer.data(), buffer.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(timespec))> control;
  msghdr message{.msg_iov = &room,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  const ssize_t size = recvmsg(fd_, &message, 0);
  if (size > 0) {
    arrived_ns_ = arrival_of(message, arrived_ns_);
    return {buffer.data(), static_cast<size_t>(size)};
  }
  if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
    end(size == 0 ? "" : std::generic_category().message(errno));
    loop().forget(fd_);
  }
  return {};
}

size_t TcpChannel::transmit(std::string_view bytes) const {
  const ssize_t sent = send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  return errno == EAGAIN || errno == EINTR ? 0 : bytes.size();
}

}  // namespace llmbench::harness
