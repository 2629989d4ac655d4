#include "harness/run/readiness.h"

#include <fmt/core.h>

#include "harness/load/openai.h"

namespace llmbench::harness {
namespace {

constexpr int64_t retry_after_ns = 25'000'000;
constexpr size_t max_body_bytes = size_t{1} << 20;

}  // namespace

bool is_already_served(EventLoop& loop, HttpClient& client) {
  const auto status = std::make_shared<std::optional<int>>();
  client.send({.path = "/health",
               .on_body = [](int, std::string_view, int64_t) { return false; },
               .on_end = [status](const HttpResult& result) { *status = result.status; }});
  loop.at(now_ns() + 1'000'000'000, [status] { *status = status->value_or(0); });
  loop.run_until([&] { return status->has_value(); });
  client.close();
  return **status != 0 && **status < 500;
}

void ReadinessProbe::ask_health() {
  get("/health", [this](int status) {
    // If it is refused or absent, only the requests themselves can tell.
    const bool passed = status < 500 && status != 425 && status != 429;
    if (passed) ask_models();
    return passed;
  });
}

void ReadinessProbe::ask_models() {
  get("/v1/models", [this](int status) {
    first_model_ = first_listed_model(body_);
    return ready_ = status < 500 || status == 501;
  });
}

void ReadinessProbe::get(const std::string& path, const std::function<bool(int status)>& accept) {
  body_.clear();
  client_.send({.path = path,
                .on_body =
                    [this](int /*status*/, std::string_view bytes, int64_t /*time_ns*/) {
                      return body_.append(bytes).size() < max_body_bytes;
                    },
                .on_end =
                    [=, this](const HttpResult& result) {
                      if (result.error.empty() && accept(result.status)) return;
                      unreachable_ = result.unreachable;
                      obstacle_ = result.error.empty()
                                      ? fmt::format("{} answers {}", path, result.status)
                                      : result.error;
                      loop_.at(now_ns() + retry_after_ns, [this] { ask_health(); });
                    }});
}

}  // namespace llmbench::harness
