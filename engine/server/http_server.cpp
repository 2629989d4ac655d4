#include "engine/server/http_server.h"

#include <chrono>
#include <iterator>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/core.h>

namespace llmbench::engine {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t max_body_bytes = size_t{8} << 20;
constexpr uint32_t max_header_bytes = 64U << 10;
constexpr size_t max_unsent_bytes = size_t{16} << 20;
constexpr std::chrono::seconds request_deadline{60};
constexpr std::chrono::seconds linger_time{2};

class Connection;

// What has been streamed to any client since the last flush.
struct Outbox {
  struct Piece {
    std::shared_ptr<Connection> connection;
    std::string data;
    bool last;
  };

  std::mutex mutex;
  std::vector<Piece> pieces;
};

// One client. All its state belongs to the I/O thread: the HttpReply methods only post to it.
class Connection final : public HttpReply, public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, HttpService& service, asio::thread_pool& handlers, Outbox& outbox)
      : socket_(std::move(socket)),
        deadline_(socket_.get_executor()),
        service_(service),
        handlers_(handlers),
        outbox_(outbox) {}

  void read_request() {
    parser_.emplace();
    parser_->body_limit(max_body_bytes);
    parser_->header_limit(max_header_bytes);
    close_after(request_deadline);
    http::async_read_header(socket_, input_, *parser_,
                            [self = shared_from_this()](error_code error, size_t) {
                              error ? self->refuse(error) : self->read_body();
                            });
  }

  void send(int status, std::string_view content_type, std::string body) override {
    post([this, status, type = std::string(content_type), body = std::move(body)] {
      const std::string length = fmt::format("Content-Length: {}\r\n", body.size());
      write(head(status, type, length) + (wants_body_ ? body : ""), true);
    });
  }

  void stream(std::string data, bool last) override {
    const std::lock_guard lock(outbox_.mutex);
    outbox_.pieces.push_back({shared_from_this(), std::move(data), last});
  }

  void flush() override {
    const std::lock_guard lock(outbox_.mutex);
    if (outbox_.pieces.empty()) return;
    const size_t count = outbox_.pieces.size();
    post([pieces = std::exchange(outbox_.pieces, {})] {
      for (const auto& [connection, data, last] : pieces) connection->write_events(data, last);
    });
    outbox_.pieces.reserve(count);
  }

  void on_disconnect(std::function<void()> callback) override {
    post([this, callback = std::move(callback)] {
      on_disconnect_ = callback;
      if (!socket_.is_open()) close();
    });
  }

 private:
  template <typename Work>
  void post(Work work) {
    asio::post(socket_.get_executor(),
               [self = shared_from_this(), work = std::move(work)] { work(); });
  }

  void read_body() {
    if (boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      write("HTTP/1.1 100 Continue\r\n\r\n", false);
    }
    http::async_read(socket_, input_, *parser_,
                     [self = shared_from_this()](error_code error, size_t) {
                       error ? self->refuse(error) : self->dispatch();
                     });
  }

  void refuse(error_code error) {
    const bool malformed =
        error.category() == make_error_code(http::error::bad_method).category() &&
        error != http::error::end_of_stream;
    if (!malformed) return close();
    int status = 400;
    std::string cause = "malformed HTTP request: " + error.message();
    if (error == http::error::body_limit) {
      status = 413;
      cause = fmt::format("the body is larger than {} MiB", max_body_bytes >> 20);
    } else if (error == http::error::header_limit) {
      status = 431;
      cause = fmt::format("the headers are larger than {} KiB", max_header_bytes >> 10);
    }
    keep_alive_ = false;
    wants_body_ = true;
    send(status, "application/json", service_.error_body(status, cause));
  }

  void dispatch() {
    deadline_.cancel();
    auto message = parser_->release();
    keep_alive_ = message.keep_alive();
    chunked_ = message.version() >= 11;
    wants_body_ = message.method() != http::verb::head;
    const auto target = message.target();
    error_code gone;
    const tcp::endpoint client = socket_.remote_endpoint(gone);
    HttpRequest request{std::string(message.method_string()),
                        std::string(target.substr(0, target.find('?'))), std::move(message.body()),
                        fmt::format("{}:{}", client.address().to_string(), client.port())};
    watch_for_disconnect();
    // Tokenizing a long prompt must not hold up other clients' streams, nor a health check.
    if (request.body.empty()) return service_.handle(request, shared_from_this());
    asio::post(handlers_, [self = shared_from_this(), request = std::move(request)] {
      self->service_.handle(request, self);
    });
  }

  // Readable with nothing to read means closed. Bytes would be a pipelined request, left for later.
  void watch_for_disconnect() {
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this()](error_code error) {
      if (error) return;
      char byte = 0;
      const ssize_t peeked = recv(self->socket_.native_handle(), &byte, 1, MSG_PEEK | MSG_DONTWAIT);
      if (peeked == 0 || (peeked < 0 && errno != EAGAIN)) self->close();
    });
  }

  std::string head(int status, std::string_view content_type, std::string_view more) const {
    return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nConnection: {}\r\n{}\r\n", status,
                       std::string(http::obsolete_reason(http::int_to_status(status))),
                       content_type, keep_alive_ ? "keep-alive" : "close", more);
  }

  void write_events(std::string_view data, bool last) {
    if (!socket_.is_open()) return;
    if (!std::exchange(streaming_, true)) {
      keep_alive_ &= chunked_;  // without chunks, only closing can end the body
      unsent_ += head(200, "text/event-stream",
                      fmt::format("Cache-Control: no-cache\r\n{}",
                                  chunked_ ? "Transfer-Encoding: chunked\r\n" : ""));
    }
    if (!chunked_) return write(data, last);
    if (!data.empty())
      fmt::format_to(std::back_inserter(unsent_), "{:x}\r\n{}\r\n", data.size(), data);
    write(last ? "0\r\n\r\n" : "", last);
  }

  void write(std::string_view bytes, bool completes_reply) {
    if (!socket_.is_open()) return;
    if (unsent_.size() > max_unsent_bytes) return close();  // the client has stopped reading
    unsent_ += bytes;
    reply_complete_ = completes_reply;
    if (sending_.empty()) send_unsent();
  }

  void send_unsent() {
    if (unsent_.empty()) {
      if (reply_complete_) finish_reply();
      return;
    }
    sending_.swap(unsent_);
    asio::async_write(socket_, asio::buffer(sending_),
                      [self = shared_from_this()](error_code error, size_t) {
                        self->sending_.clear();
                        error ? self->close() : self->send_unsent();
                      });
  }

  void finish_reply() {
    reply_complete_ = streaming_ = false;
    on_disconnect_ = nullptr;
    error_code ignored;
    socket_.cancel(ignored);
    if (keep_alive_) return read_request();
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    close_after(linger_time);
    drain();
  }

  // Closing with input unread would reset the connection, and the client might lose the reply.
  void drain() {
    input_.clear();
    socket_.async_read_some(input_.prepare(64U << 10),
                            [self = shared_from_this()](error_code error, size_t) {
                              error ? self->close() : self->drain();
                            });
  }

  void close_after(std::chrono::seconds time) {
    deadline_.expires_after(time);
    deadline_.async_wait([self = shared_from_this()](error_code error) {
      if (!error) self->close();
    });
  }

  void close() {
    error_code ignored;
    socket_.close(ignored);
    deadline_.cancel();
    if (const auto callback = std::exchange(on_disconnect_, nullptr)) callback();
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  HttpService& service_;
  asio::thread_pool& handlers_;
  Outbox& outbox_;
  boost::beast::flat_buffer input_{2 * max_header_bytes};  // or a chunk's head could be endless
  std::optional<http::request_parser<http::string_body>> parser_;
  std::function<void()> on_disconnect_;
  std::string unsent_;
  std::string sending_;
  bool keep_alive_ = false;
  bool chunked_ = true;
  bool wants_body_ = true;
  bool streaming_ = false;
  bool reply_complete_ = false;
};

}  // namespace

struct HttpServer::Parts {
  void accept(HttpService& service) {
    acceptor.async_accept([this, &service](error_code error, tcp::socket socket) {
      if (error) {
        // Most likely out of descriptors, which retrying at once would not cure.
        pause.expires_after(std::chrono::milliseconds(50));
        pause.async_wait([this, &service](error_code) { accept(service); });
        return;
      }
      socket.set_option(tcp::no_delay(true), error);
      std::make_shared<Connection>(std::move(socket), service, handlers, outbox)->read_request();
      accept(service);
    });
  }

  asio::io_context io{1};
  tcp::acceptor acceptor{io};
  asio::steady_timer pause{io};
  Outbox outbox;
  asio::thread_pool handlers{1};
  std::thread thread;
};

HttpServer::HttpServer(const std::string& host, int port) : parts_(std::make_unique<Parts>()) {
  try {
    const std::string name = host == "localhost" ? "127.0.0.1" : host;  // even with no /etc/hosts
    const tcp::endpoint endpoint = *tcp::resolver(parts_->io)
                                        .resolve(name, std::to_string(port), tcp::resolver::passive)
                                        .begin();
    parts_->acceptor.open(endpoint.protocol());
    parts_->acceptor.set_option(tcp::acceptor::reuse_address(true));
    parts_->acceptor.bind(endpoint);
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(
        fmt::format("cannot listen on {} port {}: {}", host, port, error.code().message()));
  }
}

HttpServer::~HttpServer() {
  stop();
}

std::string HttpServer::url() const {
  const tcp::endpoint endpoint = parts_->acceptor.local_endpoint();
  const std::string host = endpoint.address().to_string();
  return fmt::format("http://{}:{}", endpoint.address().is_v6() ? "[" + host + "]" : host,
                     endpoint.port());
}

void HttpServer::start(HttpService& service) {
  parts_->acceptor.listen();
  parts_->accept(service);
  parts_->thread = std::thread([this] { parts_->io.run(); });
}

void HttpServer::stop() {
  parts_->io.stop();
  if (parts_->thread.joinable()) parts_->thread.join();
  parts_->handlers.stop();
  parts_->handlers.join();
}

}  // namespace llmbench::engine
