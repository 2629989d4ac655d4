#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <list>
#include <system_error>
#include <vector>

#include <fmt/core.h>

#include "engine/hostccl/descriptor.h"
#include "engine/runtime/launch/mailbox.h"

namespace llmbench::engine {
namespace {

using hostccl::Descriptor;

constexpr size_t most_strangers = 256;

struct Address {
  sockaddr_storage storage{};
  socklen_t length = 0;

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

// Abstract, so that it leaves no file behind.
Address local_address(const std::string& job) {
  Address address{.length = sizeof(sockaddr_un)};
  auto& named = reinterpret_cast<sockaddr_un&>(address.storage);
  named.sun_family = AF_UNIX;
  fmt::format("llmbench-{}-{}", geteuid(), job).copy(named.sun_path + 1, sizeof named.sun_path - 1);
  return address;
}

// Rank 0 listens on every interface, since its own name may mean the loopback to it alone.
std::vector<Address> resolve(const std::string& text, bool to_listen) {
  const size_t colon = text.rfind(':');
  const int64_t port = colon != std::string::npos ? std::strtol(&text[colon + 1], nullptr, 10) : 0;
  if (colon == 0 || port < 1 || port > 65535)
    throw std::runtime_error(fmt::format("rank 0's address is '{}', not HOST:PORT", text));
  const addrinfo hints{.ai_flags = to_listen ? AI_PASSIVE : 0, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string host = text.substr(0, colon);
  if (const int error =
          getaddrinfo(to_listen ? nullptr : host.c_str(), &text[colon + 1], &hints, &found)) {
    throw std::runtime_error(fmt::format(
        "cannot find rank 0 at {}: {}; give --rendezvous HOST:PORT", text, gai_strerror(error)));
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Address& address = addresses.emplace_back(Address{.length = entry->ai_addrlen});
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(found);
  return addresses;
}

void turn_on(const Descriptor& socket, int level, int option) {
  constexpr int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

// Abstract sockets have no permissions.
bool is_another_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.pid != 0 &&
         peer.uid != geteuid();
}

class SocketMailbox final : public Mailbox {
 public:
  SocketMailbox(const Launch& launch, const std::optional<std::string>& address)
      : launch_(launch),
        place_(address ? "at " + *address : "on this machine"),
        addresses_(address ? resolve(*address, launch.rank == 0)
                           : std::vector{local_address(launch.job)}) {}

  bool try_to_open() override {
    if (launch_.rank == 0) return listen_everywhere();
    return std::ranges::any_of(addresses_, std::bind_front(&SocketMailbox::try_to_connect, this));
  }

  std::string place() const override { return place_; }

  // A failure shows in receive().
  void send(int rank, const Notice& notice) override {
    const auto link = std::ranges::find(links_, rank, &Link::rank);
    if (link != links_.end())
      ::send(link->socket.get(), &notice, sizeof notice, MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  std::optional<Notice> receive() override {
    accept_arrivals();
    for (auto next = links_.begin(); next != links_.end();) {
      const auto link = next++;
      const std::optional<Notice> notice = read(*link);
      if (!notice) continue;
      if (!link->rank && is_awaited(*notice)) link->rank = notice->sender;
      const bool is_stranger = !link->rank;
      if (is_stranger || notice->kind == Notice::Kind::lost) links_.erase(link);
      if (!is_stranger) return notice;
    }
    return std::nullopt;
  }

 private:
  struct Link {
    Descriptor socket;
    std::optional<int> rank;  // empty until it has said that it is of this job
    Notice incoming{};
    size_t bytes_read = 0;
  };

  bool listen_everywhere() {
    for (const Address& address : addresses_) {
      const int family = address.storage.ss_family;
      Descriptor listener(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
      if (listener.get() < 0 && errno == EAFNOSUPPORT) continue;
      turn_on(listener, SOL_SOCKET, SO_REUSEADDR);
      if (family == AF_INET6) turn_on(listener, IPPROTO_IPV6, IPV6_V6ONLY);
      if (bind(listener.get(), address.get(), address.length) != 0 ||
          listen(listener.get(), SOMAXCONN) != 0) {
        throw std::runtime_error(
            fmt::format("cannot await the other ranks {}: {}; give another --rendezvous HOST:PORT",
                        place_, std::generic_category().message(errno)));
      }
      listeners_.push_back(std::move(listener));
    }
    return true;
  }

  bool try_to_connect(const Address& address) {
    Descriptor link(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    constexpr timeval patience{.tv_sec = 2};
    setsockopt(link.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (connect(link.get(), address.get(), address.length) != 0 || is_another_user(link))
      return false;
    links_.push_back({std::move(link), 0});
    return true;
  }

  void accept_arrivals() {
    const auto known = std::ranges::count_if(links_, [](const Link& link) { return !!link.rank; });
    if (known == launch_.size - 1) listeners_.clear();
    for (const Descriptor& listener : listeners_) {
      while (links_.size() < known + most_strangers) {
        Descriptor link(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (link.get() < 0) break;
        if (!is_another_user(link)) links_.push_back({std::move(link)});
      }
    }
  }

  static std::optional<Notice> read(Link& link) {
    const ssize_t bytes =
        recv(link.socket.get(), reinterpret_cast<char*>(&link.incoming) + link.bytes_read,
             sizeof(Notice) - link.bytes_read, MSG_DONTWAIT);
    if (bytes < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
    if (bytes <= 0) return Notice{Notice::Kind::lost, link.rank.value_or(-1)};
    link.bytes_read = (link.bytes_read + bytes) % sizeof(Notice);
    if (link.bytes_read != 0) return std::nullopt;
    link.incoming.text.back() = '\0';
    return link.incoming;
  }

  bool is_awaited(const Notice& notice) const {
    return notice.kind == Notice::Kind::arrived && launch_.job == notice.text.data() &&
           notice.sender > 0 && notice.sender < launch_.size &&
           std::ranges::count(links_, notice.sender, &Link::rank) == 0;
  }

  Launch launch_;
  std::string place_;
  std::vector<Address> addresses_;
  std::vector<Descriptor> listeners_;
  std::list<Link> links_;
};

}  // namespace

std::unique_ptr<Mailbox> make_socket_mailbox(const Launch& launch,
                                             const std::optional<std::string>& address) {
  return std::make_unique<SocketMailbox>(launch, address);
}

}  // namespace llmbench::engine
