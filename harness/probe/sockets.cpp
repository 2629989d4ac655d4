#include "harness/probe/sockets.h"

#include <arpa/inet.h>

#include <array>

#include <fmt/format.h>

#include "harness/probe/proc_files.h"

namespace llmbench::harness {
namespace {

// "0100007F:1F90": the address as 32-bit words in the machine's byte order, and the port.
Endpoint parse_endpoint(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find(':'));
  std::array<uint32_t, 4> words{};
  for (size_t word = 0; word < std::min(words.size(), digits.size() / 8); ++word)
    words[word] = leading_number<uint32_t>(digits.substr(word * 8, 8), 16).value_or(0);
  std::array<char, INET6_ADDRSTRLEN> host{};
  inet_ntop(digits.size() == 8 ? AF_INET : AF_INET6, words.data(), host.data(), host.size());
  return {host.data(), leading_number<int>(text.substr(text.find(':') + 1), 16).value_or(0)};
}

std::string text_of(const Endpoint& end) {
  return end.host.find(':') == std::string::npos ? fmt::format("{}:{}", end.host, end.port)
                                                 : fmt::format("[{}]:{}", end.host, end.port);
}

std::string link_of(std::string_view inode) {
  return fmt::format("socket:[{}]", inode);
}

}  // namespace

std::string SocketInfo::text() const {
  if (protocol == "unix") return local.host.empty() ? "unix socket" : "unix " + local.host;
  return protocol + ' ' + text_of(local) + (remote.port != 0 ? " -> " + text_of(remote) : "");
}

SocketTable read_sockets(pid_t pid) {
  SocketTable sockets;
  for (const std::string name : {"tcp", "tcp6", "udp", "udp6", "unix"}) {
    const std::string table = read_proc(pid, "net/" + name);
    for (const std::string_view line : split_at(table, "\n")) {
      const auto fields = split_at(line);
      if (fields.size() < 7 || !fields[0].ends_with(':')) continue;  // the heading
      if (name == "unix") {
        sockets[link_of(fields[6])] = {
            .protocol = name,
            .local = {fields.size() > 7 ? std::string(fields[7].begin(), line.end()) : ""},
            .listens = fields[3] == "00010000"};
      } else if (fields.size() > 9) {
        sockets[link_of(fields[9])] = {name.substr(0, 3), parse_endpoint(fields[1]),
                                       parse_endpoint(fields[2]), fields[3] == "0A"};
      }
    }
  }
  return sockets;
}

}  // namespace llmbench::harness
