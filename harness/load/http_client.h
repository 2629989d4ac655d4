#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "harness/load/event_loop.h"
#include "harness/scenario/url.h"

namespace llmbench::harness {

struct HttpResult {
  int status = 0;     // zero if no head arrived
  std::string error;  // of the connection or the framing; empty if the reply arrived whole
  bool unreachable = false;
  bool resent = false;
};

struct HttpCall {
  std::string path;
  std::string json_body;  // empty for a GET
  // Each piece of the reply's body, with the time of the read. Returning false ends the call.
  std::function<bool(int status, std::string_view bytes, int64_t time_ns)> on_body;
  // Called once, and never from inside send().
  std::function<void(const HttpResult&)> on_end;
};

// HTTP/1.1 to one server, with as many connections as there are calls in flight.
class HttpClient {
 public:
  // Throws if the host cannot be resolved.
  HttpClient(EventLoop& loop, const Url& url);
  ~HttpClient();

  void send(HttpCall call);
  // Drops every connection. No callback of a call in flight runs after this.
  void close();

 private:
  class Connection;
  struct Pool;
  std::unique_ptr<Pool> pool_;
};

// A port that was free on loopback a moment ago.
int find_free_port();

}  // namespace llmbench::harness
