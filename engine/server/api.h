#pragma once

#include <chrono>

#include "engine/runtime/engine.h"
#include "engine/server/http_server.h"
#include "engine/server/openai_request.h"

namespace llmbench::engine {

// The server's routes.
class Api final : public HttpService {
 public:
  // /health fails once there has been work, but no finished step, for `health_timeout`.
  Api(Engine& engine, ServedModel model, std::chrono::nanoseconds health_timeout)
      : engine_(engine), model_(std::move(model)), health_timeout_(health_timeout) {}

  void handle(const HttpRequest& request, const std::shared_ptr<HttpReply>& reply) override;
  std::string error_body(int status, std::string_view cause) const override;

 private:
  void route(const HttpRequest& request, const std::shared_ptr<HttpReply>& reply);
  void complete(Endpoint endpoint, std::string_view body, const std::shared_ptr<HttpReply>& reply);
  void check_health() const;

  Engine& engine_;
  ServedModel model_;
  std::chrono::nanoseconds health_timeout_;
};

}  // namespace llmbench::engine
