#include "harness/scenario/url.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <stdexcept>

#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

constexpr auto npos = std::string_view::npos;

void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

// Leaves ":PORT", or nothing, in `authority`.
std::string take_host(std::string_view& authority) {
  if (authority.starts_with('[')) {
    const size_t bracket = authority.find(']');
    std::string host(authority.substr(1, bracket - 1));
    in6_addr address{};
    require(bracket != npos && inet_pton(AF_INET6, host.c_str(), &address) == 1,
            "the URL's IPv6 address is malformed; write it as in http://[::1]:8000");
    authority.remove_prefix(bracket + 1);
    return host;
  }
  require(std::ranges::count(authority, ':') <= 1,
          "an IPv6 address needs brackets, as in http://[::1]:8000");
  std::string host = yaml::to_lower(authority.substr(0, authority.find(':')));
  require(!host.empty(), "the URL has no host");
  require(host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == npos,
          "the URL's host may hold only letters, digits, dots, hyphens and underscores");
  authority.remove_prefix(host.size());
  return host;
}

const char* default_port(bool tls) {
  return tls ? "443" : "80";
}

std::string read_port(std::string_view text, bool tls) {
  if (text.empty()) return default_port(tls);
  const auto digits = text.substr(1);
  const double port = text[0] == ':' && yaml::is_digits(digits) ? *yaml::to_number(digits) : 0;
  require(port >= 1 && port <= 65535, "the URL's port must be a number from 1 to 65535");
  return std::to_string(static_cast<int>(port));
}

std::string read_base_path(std::string_view path) {
  path = path.substr(0, path.find_last_not_of('/') + 1);
  require(!path.ends_with("/v1/completions") && !path.ends_with("/v1/chat/completions"),
          "the URL names an endpoint; give only the part before /v1");
  if (path.ends_with("/v1")) path.remove_suffix(3);
  return std::string(path.substr(0, path.find_last_not_of('/') + 1));
}

}  // namespace

std::string Url::bracketed_host() const {
  return host.find(':') == npos ? host : "[" + host + "]";
}

std::string Url::authority() const {
  return bracketed_host() + (port == default_port(tls) ? "" : ":" + port);
}

Url parse_url(std::string_view text) {
  text = yaml::trim(text);
  const std::string lower = yaml::to_lower(text);
  const bool tls = lower.starts_with("https://");
  require(tls || lower.starts_with("http://"), "the URL must start with http:// or https://");
  text.remove_prefix(text.find("//") + 2);

  auto authority = text.substr(0, text.find('/'));
  const auto path = text.substr(authority.size());
  require(authority.find('@') == npos, "credentials in the URL are not supported");
  require(text.find_first_of("?#") == npos, "the URL may not have a query or a fragment");
  require(std::ranges::all_of(text, [](char byte) { return byte > ' ' && byte <= '~'; }),
          "the URL holds a space or a character outside ASCII");

  std::string host = take_host(authority);
  return {std::move(host), read_port(authority, tls), read_base_path(path),
          path.ends_with("/v1") || path.ends_with("/v1/"), tls};
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (; !text.empty(); text.remove_prefix(1)) {
    uint8_t byte = text[0];
    if (uint8_t escaped = 0;
        byte == '%' && text.size() >= 3 &&
        std::from_chars(&text[1], text.data() + 3, escaped, 16).ptr == text.data() + 3) {
      byte = escaped;
      text.remove_prefix(2);
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace llmbench::harness
