// A small HTTP/1.1 server with streamed replies. Its header keeps Beast out of other files.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace llmbench::engine {

struct HttpRequest {
  std::string method;
  std::string path;  // without the query
  std::string body;
  std::string client;  // its address and port
};

// The answer to one request. Any thread may use it, at any later time; none of it blocks, and it
// does nothing once the client has gone.
class HttpReply {
 public:
  virtual ~HttpReply() = default;

  virtual void send(int status, std::string_view content_type, std::string body) = 0;
  // Part of a 200 reply of server-sent events. It is held until flush().
  virtual void stream(std::string data, bool last) = 0;
  // Sends what is held for any of the server's replies, at the cost of one wake-up of its thread.
  virtual void flush() = 0;
  // Called if the client goes, or has gone, before the reply is complete.
  virtual void on_disconnect(std::function<void()> callback) = 0;
};

class HttpService {
 public:
  virtual ~HttpService() = default;

  virtual void handle(const HttpRequest& request, const std::shared_ptr<HttpReply>& reply) = 0;
  // The JSON body for a request that never got as far as handle().
  virtual std::string error_body(int status, std::string_view cause) const = 0;
};

class HttpServer {
 public:
  // Takes the port at once, so that a clash shows before a model is loaded. Port 0 picks one.
  HttpServer(const std::string& host, int port);
  ~HttpServer();

  std::string url() const;

  // Starts accepting, on threads of its own. `service` must live until stop().
  void start(HttpService& service);
  void stop();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace llmbench::engine
