#include "harness/load/grpc/call.h"

#include <array>
#include <charconv>
#include <utility>

#include <fmt/core.h>

#include "harness/load/api/complaint.h"
#include "harness/scenario/url.h"

namespace llmbench::harness::grpc {
namespace {

using reports::FailureKind;

constexpr size_t prefix_bytes = 5;  // a flag for compression, and a big-endian length

constexpr std::array status_names{
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
    "DATA_LOSS", "UNAUTHENTICATED"};

std::optional<uint16_t> parse_number(std::string_view text) {
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

}  // namespace

std::string message_prefix(size_t bytes) {
  std::string prefix(1, '\0');
  for (const int shift : {24, 16, 8, 0}) prefix += static_cast<char>(bytes >> shift);
  return prefix;
}

void Response::add_header(std::string_view name, std::string_view value) {
  if (name == ":status") {
    http_status_ = parse_number(value).value_or(0);
  } else if (name == "content-type") {
    is_grpc_ = value.starts_with("application/grpc");
  } else if (name == "grpc-status") {
    const auto code = parse_number(value);
    status_ = code && *code < status_names.size() ? static_cast<Status>(*code) : Status::unknown;
  } else if (name == "grpc-message") {
    status_message_ = percent_decoded(value).substr(0, max_excerpt_bytes);
  }
}

void Response::add_data(std::string_view bytes) {
  // Anything else is the page of some proxy.
  if (http_status_ != 200 || !is_grpc_) return;
  data_.erase(0, std::exchange(taken_, 0));
  data_ += bytes;
}

std::optional<std::string_view> Response::next_message() {
  const std::string_view rest = std::string_view(data_).substr(taken_);
  if (rest.size() < prefix_bytes) return std::nullopt;
  if (rest[0] != 0) throw Malformed("a message is compressed, which was not agreed");
  size_t length = 0;
  for (const char byte : rest.substr(1, 4)) length = length << 8 | static_cast<uint8_t>(byte);
  if (length > max_message_bytes) {
    throw Malformed(fmt::format("a message is larger than {} MiB", max_message_bytes >> 20));
  }
  if (rest.size() < prefix_bytes + length) return std::nullopt;
  taken_ += prefix_bytes + length;
  had_message_ = true;
  return rest.substr(prefix_bytes, length);
}

Result Response::result() const {
  if (status_ && status_ != Status::ok) return failure_by_status();
  if (http_status_ != 200) {
    return {fmt::format("HTTP {} in place of a gRPC reply", http_status_),
            is_overload_status(http_status_) ? FailureKind::rejected : FailureKind::status};
  }
  if (!is_grpc_) return {"the reply's content type is not gRPC", FailureKind::malformed};
  if (taken_ < data_.size()) return {"the reply ended in the middle of a message"};
  if (!status_) return {"the reply ended with no grpc-status"};
  return {.status = status_};
}

Result Response::failure_by_status() const {
  // gRPC gives one code both to a busy server and to a message beyond its limit.
  const bool too_large = status_message_.find("larger than max") != std::string::npos;
  const bool overloaded =
      status_ == Status::unavailable || (status_ == Status::resource_exhausted && !too_large);
  const FailureKind at_start = overloaded ? FailureKind::rejected : FailureKind::status;
  return {fmt::format("gRPC {}{}{}", status_names.at(static_cast<size_t>(*status_)),
                      status_message_.empty() ? "" : ": ", status_message_),
          had_message_ ? FailureKind::stream_error : at_start, status_};
}

}  // namespace llmbench::harness::grpc
