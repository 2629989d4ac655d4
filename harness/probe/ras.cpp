#include "harness/probe/ras.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include <fmt/format.h>

#include "harness/probe/sockets.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;

constexpr int default_port = 28028;
constexpr size_t most_bytes = 256 << 10;
// The ranks share the port. If the kernel hands us to one that is stopped, we get no greeting.
constexpr auto greeting_time = 250ms;
constexpr int attempts = 4;

int ras_port(pid_t pid) {
  const auto address = environment_variable(pid, "NCCL_RAS_ADDR");
  if (!address) return default_port;
  return leading_number<int>(address->substr(address->rfind(':') + 1)).value_or(default_port);
}

struct Service {
  Endpoint address;
  std::string obstacle;  // why a connection to that address might reach something else
};

std::optional<Service> find_service(std::span<const pid_t> job) {
  std::map<std::string, pid_t> holders;
  for (const pid_t pid : job) {
    for (const int fd : numbered_entries(proc_path(pid, "fd")))
      holders.emplace(read_link(proc_path(pid, "fd", fd)), pid);
  }
  std::set<std::string> networks;
  for (const pid_t pid : job) {
    const std::string network = read_link(proc_path(pid, "ns/net"));
    if (network.empty() || !networks.insert(network).second) continue;
    SocketTable listeners = read_sockets(pid);
    std::erase_if(listeners, [](const auto& entry) {
      return !entry.second.listens || entry.second.protocol != "tcp";
    });
    for (const auto& [link, socket] : listeners) {
      const int port = socket.local.port;
      if (!holders.contains(link) || port != ras_port(holders[link])) continue;
      if (network != read_link("/proc/self/ns/net"))
        return Service{
            socket.local,
            "it is in another network namespace. Take the snapshot from inside the container"};
      const bool is_shared = std::ranges::any_of(listeners, [&](const auto& other) {
        return other.second.local.port == port && !holders.contains(other.first);
      });
      return Service{socket.local, is_shared ? "a process outside the job listens on the same "
                                               "port. Give each job its own NCCL_RAS_ADDR"
                                             : ""};
    }
  }
  return std::nullopt;
}

class Connection {
 public:
  explicit Connection(const addrinfo& address)
      : socket_(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
    std::ignore = connect(socket_.get(), address.ai_addr, address.ai_addrlen);  // sending tells
  }

  // The reply through its first line, or else until the service closes the connection.
  enum class Until { line_end, closed };
  struct Reply {
    std::string text;
    bool is_whole = false;
  };

  Reply ask(std::string_view command, Until until, Deadline deadline) {
    Reply reply;
    if (!is_ready(POLLOUT, deadline) ||
        send(socket_.get(), command.data(), command.size(), MSG_NOSIGNAL) != std::ssize(command))
      return reply;
    std::array<char, 4096> buffer{};
    while (!reply.is_whole && reply.text.size() < most_bytes && is_ready(POLLIN, deadline)) {
      const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
      if (count < 0) break;
      reply.text.append(buffer.data(), count);
      reply.is_whole = count == 0 || (until == Until::line_end && reply.text.ends_with('\n'));
    }
    return reply;
  }

 private:
  bool is_ready(short event, Deadline deadline) const {
    pollfd polled{.fd = socket_.get(), .events = event};
    while (!has_passed(deadline)) {
      if (poll(&polled, 1, 10) > 0) return true;
    }
    return false;
  }

  OwnedFd socket_;
};

Connection::Reply request_status(const Endpoint& service, Deadline deadline) {
  const std::string host =
      service.host == "0.0.0.0" ? "127.0.0.1" : (service.host == "::" ? "::1" : service.host);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(service.port).c_str(), &hints, &found) != 0)
    return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address(found, freeaddrinfo);

  using enum Connection::Until;
  for (int attempt = 0; attempt < attempts && !has_passed(deadline); ++attempt) {
    Connection connection(*address);
    const Deadline greeted = std::min(deadline, std::chrono::steady_clock::now() + greeting_time);
    const std::string greeting = connection.ask("CLIENT PROTOCOL 2\n", line_end, greeted).text;
    if (greeting.empty()) continue;
    // The timeout is how many seconds it waits for a rank that does not answer.
    if (!greeting.starts_with("SERVER PROTOCOL ") ||
        connection.ask("TIMEOUT 1\n", line_end, deadline).text != "OK\n")
      break;
    return connection.ask("VERBOSE STATUS\n", closed, deadline);
  }
  return {};
}

}  // namespace

RasAnswer ask_ras(std::span<const pid_t> job, Deadline deadline) {
  const auto service = find_service(job);
  if (!service) return {};
  const std::string subject = fmt::format("NCCL's RAS service on port {}", service->address.port);
  if (!service->obstacle.empty())
    return {.problem = fmt::format("{} was not asked, since {}.", subject, service->obstacle)};
  auto reply = request_status(service->address, deadline);
  if (reply.is_whole && !reply.text.empty()) return {std::move(reply.text)};
  return {reply.text, fmt::format("{} gave {}. `ncclras -v -p {}` waits longer.", subject,
                                  reply.text.empty() ? "no status" : "only a part of its status",
                                  service->address.port)};
}

}  // namespace llmbench::harness
