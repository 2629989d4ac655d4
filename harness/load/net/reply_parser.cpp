#include "harness/load/net/reply_parser.h"

#include <boost/beast/http/basic_parser.hpp>

namespace llmbench::harness {
namespace {

namespace http = boost::beast::http;
using boost::beast::string_view;
using boost::system::error_code;

constexpr uint32_t max_unparsed_bytes = 64U << 10;

thread_local std::string body;

}  // namespace

class ReplyParser::Framing final : public http::basic_parser<false> {
 public:
  Framing() {
    eager(true);
    header_limit(max_unparsed_bytes);
    body_limit(UINT64_MAX);
  }

  int status = 0;

 private:
  void on_response_impl(int code, string_view, int, error_code&) override { status = code; }
  size_t on_body_impl(string_view bytes, error_code&) override {
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t, string_view bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }
  void on_request_impl(http::verb, string_view, string_view, int, error_code&) override {}
  void on_field_impl(http::field, string_view, string_view, error_code&) override {}
  // Newer releases of Beast require it, and older ones have nothing to override.
  void on_trailer_field_impl(http::field, string_view, string_view, error_code&) {}
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, string_view, error_code&) override {}
  void on_finish_impl(error_code&) override {}
};

ReplyParser::ReplyParser() : framing_(std::make_unique<Framing>()) {}
ReplyParser::~ReplyParser() = default;

std::string_view ReplyParser::feed(std::string_view bytes) {
  // Beast leaves each chunk's last line break until the next chunk, so most reads are joined to
  // something. Doing that here keeps every stream's own memory at a few bytes.
  thread_local std::string joined;
  if (!unparsed_.empty()) bytes = joined.assign(unparsed_).append(bytes);
  body.clear();
  error_code error;
  while (!error && !bytes.empty() && !is_done()) {
    bytes.remove_prefix(
        framing_->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error));
    if (is_done() && status() / 100 == 1) framing_ = std::make_unique<Framing>();
  }
  unparsed_ = bytes;
  if (error && (error != http::error::need_more || bytes.size() > max_unparsed_bytes))
    error_ = "malformed HTTP reply: " + error.message();
  return body;
}

std::span<const std::byte> ReplyParser::state() const {
  return std::as_bytes(std::span(framing_.get(), 1));
}

int ReplyParser::status() const {
  return framing_->status;
}

bool ReplyParser::is_done() const {
  return framing_->is_done();
}

bool ReplyParser::ends_at_close() const {
  return framing_->is_header_done() && framing_->need_eof();
}

bool ReplyParser::keeps_alive() const {
  return framing_->keep_alive() && unparsed_.empty();
}

}  // namespace llmbench::harness
