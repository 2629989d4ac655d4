#include "harness/scenario/proxy.h"

#include <arpa/inet.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "harness/scenario/url.h"
#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

constexpr auto npos = std::string_view::npos;

std::string base64(std::string_view bytes) {
  std::vector<unsigned char> text((bytes.size() + 2) / 3 * 4 + 1);
  EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return {text.begin(), text.end() - 1};
}

// Four bytes or sixteen, or none if it is a name.
std::vector<uint8_t> address_of(const std::string& host) {
  const bool ipv6 = host.find(':') != npos;
  std::vector<uint8_t> bytes(ipv6 ? 16 : 4);
  if (inet_pton(ipv6 ? AF_INET6 : AF_INET, host.c_str(), bytes.data()) != 1) bytes.clear();
  return bytes;
}

// `network` is an address, with or without /BITS.
bool is_in_network(const std::vector<uint8_t>& address, std::string_view network) {
  const size_t slash = network.find('/');
  const std::vector<uint8_t> base = address_of(std::string(network.substr(0, slash)));
  size_t bits = base.size() * 8;
  if (slash != npos)
    std::from_chars(network.data() + slash + 1, network.data() + network.size(), bits);
  if (base.size() != address.size() || bits > base.size() * 8) return false;
  for (size_t bit = 0; bit < bits; ++bit) {
    if (((address[bit / 8] ^ base[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

// An entry of no_proxy: *, a domain, an address or a network, perhaps with a port.
bool covers(std::string_view entry, const Url& server) {
  if (entry == "*") return true;
  const size_t colon = entry.rfind(':');
  if (colon != npos && colon > 0 && (entry.find(':') == colon || entry[colon - 1] == ']')) {
    if (entry.substr(colon + 1) != server.port) return false;
    entry = entry.substr(0, colon);
  }
  if (entry.starts_with('[') && entry.ends_with(']')) entry = entry.substr(1, entry.size() - 2);
  if (const auto address = address_of(server.host); !address.empty())
    return is_in_network(address, entry);
  entry.remove_prefix(std::min(entry.size(), entry.find_first_not_of("*.")));
  return !entry.empty() && ("." + server.host).ends_with("." + std::string(entry));
}

bool is_listed(const Url& server, std::string_view list) {
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find_first_of(", \t"));
    if (covers(entry, server)) return true;
    list.remove_prefix(std::min(list.size(), entry.size() + 1));
  }
  return false;
}

// In lower case, or else in capitals.
std::string_view variable(std::string name) {
  const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
  std::ranges::transform(name, name.begin(), [](char letter) { return std::toupper(letter); });
  if (value == nullptr) value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
  return yaml::trim(value != nullptr ? value : "");
}

}  // namespace

std::string Proxy::refusal_of_credentials() const {
  return name() + (authorization.empty() ? " wants a user and a password in its URL (HTTP 407)"
                                         : " refused the user or the password (HTTP 407)");
}

Proxy parse_proxy(std::string_view text) {
  text = yaml::trim(text);
  if (const size_t end = text.find("://"); end != npos) {
    if (yaml::to_lower(text.substr(0, end)) != "http")
      throw std::invalid_argument(
          "the proxy's URL must start with http://, even for an https server");
    text.remove_prefix(end + 3);
  }
  Proxy proxy;
  if (const size_t at = text.rfind('@'); at != npos) {
    const std::string_view credentials = text.substr(0, at);
    proxy.authorization = "Basic " + base64(percent_decoded(credentials) +
                                            (credentials.find(':') == npos ? ":" : ""));
    text.remove_prefix(at + 1);
  }
  proxy.url = parse_url("http://" + std::string(text));
  return proxy;
}

std::optional<Proxy> choose_proxy(const Url& server, const Route& route) {
  if (route.proxy)
    return route.proxy->empty() ? std::nullopt : std::optional(parse_proxy(*route.proxy));
  const std::string name = server.tls ? "https_proxy" : "http_proxy";
  const std::string_view text = variable(name);
  if (text.empty() || is_listed(server, "localhost,127.0.0.0/8,0.0.0.0,::/127") ||
      is_listed(server, yaml::to_lower(variable("no_proxy")))) {
    return std::nullopt;
  }
  try {
    return parse_proxy(text);
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error("the environment's " + name + ": " + error.what() +
                             "; set api.proxy to none to do without it");
  }
}

}  // namespace llmbench::harness
