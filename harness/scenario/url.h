#pragma once

#include <string>
#include <string_view>

namespace llmbench::harness {

struct Url {
  std::string host;       // as a resolver takes it: an IPv6 literal has no brackets
  std::string port;       // the scheme's own when the URL has none
  std::string base_path;  // what comes before /v1: empty, or a path such as "/llm"
  bool ends_in_v1 = false;
  bool tls = false;

  std::string bracketed_host() const;
  // As a Host header gives it: with the port, unless that is the scheme's own.
  std::string authority() const;
};

// Reads an http or https URL, dropping a trailing slash and a trailing /v1. Throws
// std::invalid_argument with a message that does not repeat the URL, which may hold a secret.
Url parse_url(std::string_view text);

// A broken escape is kept as it is, as gRPC asks.
std::string percent_decoded(std::string_view text);

}  // namespace llmbench::harness
