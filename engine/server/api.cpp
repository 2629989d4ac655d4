#include "engine/server/api.h"

#include <unistd.h>

#include <fmt/core.h>

#include "engine/server/openai_response.h"
#include "engine/server/prometheus.h"

namespace llmbench::engine {
namespace {

constexpr std::string_view json_type = "application/json";

void require_method(const HttpRequest& request, std::string_view method) {
  if (request.method == method || (request.method == "HEAD" && method == "GET")) return;
  throw RequestError(405, fmt::format("{} takes {}", request.path, method));
}

// uvicorn's line, padded or cut to the 72 bytes that it has for a chat request from this machine.
std::string access_log_line(const HttpRequest& request) {
  return fmt::format("{:<71.71}\n", fmt::format(R"(INFO:     {} - "{} {} HTTP/1.1" 200 OK)",
                                                request.client, request.method, request.path));
}

void write_to_stdout(std::string_view line) {
  TEMP_FAILURE_RETRY(write(STDOUT_FILENO, line.data(), line.size()));
}

}  // namespace

void Api::handle(const HttpRequest& request, const std::shared_ptr<HttpReply>& reply) {
  try {
    route(request, reply);
  } catch (const RequestError& error) {
    reply->send(error.status, json_type,
                openai_error_body(error.status, error.what(), error.parameter));
  } catch (const std::invalid_argument& error) {
    reply->send(400, json_type, error_body(400, error.what()));
  } catch (const std::exception& error) {
    reply->send(500, json_type, error_body(500, error.what()));
  }
}

std::string Api::error_body(int status, std::string_view cause) const {
  return openai_error_body(status, cause);
}

void Api::route(const HttpRequest& request, const std::shared_ptr<HttpReply>& reply) {
  if (request.path == "/v1/chat/completions") {
    require_method(request, "POST");
    complete(Endpoint::chat, request, reply);
  } else if (request.path == "/v1/completions") {
    require_method(request, "POST");
    complete(Endpoint::completions, request, reply);
  } else if (request.path == "/v1/models") {
    require_method(request, "GET");
    reply->send(200, json_type, model_list_body(model_));
  } else if (request.path == "/metrics") {
    require_method(request, "GET");
    reply->send(200, "text/plain; version=0.0.4; charset=utf-8",
                prometheus_page(engine_.stats(), model_.name));
  } else if (request.path == "/health") {
    require_method(request, "GET");
    check_health();
    reply->send(200, json_type, R"({"status":"ok"})");
  } else {
    throw RequestError(404,
                       "no such route; there are /v1/chat/completions, /v1/completions, "
                       "/v1/models, /metrics and /health");
  }
}

void Api::complete(Endpoint endpoint, const HttpRequest& request,
                   const std::shared_ptr<HttpReply>& reply) {
  CompletionRequest parsed = parse_completion_request(endpoint, request.body, model_);
  auto listener =
      [reply, stream = parsed.stream, log_line = access_log_ ? access_log_line(request) : "",
       response = CompletionResponse(endpoint, parsed, model_.name)](const Output& output) mutable {
        if (output.finish && !log_line.empty()) {
          reply->flush();  // the write may never return
          write_to_stdout(log_line);
        }
        if (stream) {
          reply->stream(response.events(output), output.finish.has_value());
        } else {
          response.add(output);
          if (output.finish) reply->send(200, json_type, response.body());
        }
        if (output.last_of_step) reply->flush();
      };
  const auto number = engine_.submit(std::move(parsed.request), std::move(listener));
  if (!number) throw RequestError(503, "the queue is full; try again later");
  reply->on_disconnect([this, number] { engine_.cancel(*number); });
}

void Api::check_health() const {
  const std::chrono::duration<double> stalled = engine_.time_without_progress();
  if (stalled > health_timeout_) {
    throw RequestError(503,
                       fmt::format("requests are waiting, but no step has finished for {:.1f} s",
                                   stalled.count()));
  }
}

}  // namespace llmbench::engine
