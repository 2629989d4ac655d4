#pragma once

#include <functional>
#include <optional>
#include <string>

#include "harness/load/http_client.h"

namespace llmbench::harness {

// Whether some other server answers at the address, and would be measured by mistake.
bool is_already_served(EventLoop& loop, HttpClient& client);

// Asks a server, again and again, whether it can take requests: /health and /v1/models must both
// answer, with anything but a server error.
class ReadinessProbe {
 public:
  ReadinessProbe(EventLoop& loop, HttpClient& client) : loop_(loop), client_(client) {
    ask_health();
  }

  bool ready() const { return ready_; }
  bool unreachable() const { return unreachable_; }
  // Why it is not ready, so far.
  const std::string& obstacle() const { return obstacle_; }
  const std::optional<std::string>& first_model() const { return first_model_; }

 private:
  void ask_health();
  void ask_models();
  void get(const std::string& path, const std::function<bool(int status)>& accept);

  EventLoop& loop_;
  HttpClient& client_;
  bool ready_ = false;
  bool unreachable_ = false;
  std::string obstacle_ = "it has not answered";
  std::string body_;
  std::optional<std::string> first_model_;
};

}  // namespace llmbench::harness
