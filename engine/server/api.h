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
  // With `access_log`, the engine's thread writes a line to stdout as each completion ends.
  Api(Engine& engine, ServedModel model, std::chrono::nanoseconds health_timeout, bool access_log)
      : engine_(engine),
        model_(std::move(model)),
        health_timeout_(health_timeout),
        access_log_(access_log) {}

  void handle(const HttpRequest& request, const std::shared_ptr<HttpReply>& reply) override;
  std::string error_body(int status, std::string_view cause) const override;

 private:
  void route(const HttpRequest& request, const std::shared_ptr<HttpReply>& reply);
  void complete(Endpoint endpoint, const HttpRequest& request,
                const std::shared_ptr<HttpReply>& reply);
  void check_health() const;

  Engine& engine_;
  ServedModel model_;
  std::chrono::nanoseconds health_timeout_;
  bool access_log_;
};

}  // namespace llmbench::engine
