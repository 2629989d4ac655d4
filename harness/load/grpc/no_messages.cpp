// In place of messages.cpp where protozero is missing.
#include <stdexcept>

#include "harness/load/grpc/messages.h"

namespace llmbench::harness::grpc {
namespace {

[[noreturn]] void refuse_grpc() {
  throw std::runtime_error(
      "this llmbench was built without protozero, and so without gRPC; use api.kind triton-http, "
      "or a build whose --version lists grpc");
}

}  // namespace

void require_messages() {
  refuse_grpc();
}

std::string encode_model_query(const ModelName& /*model*/) {
  refuse_grpc();
}

bool decode_model_ready(std::string_view /*message*/) {
  refuse_grpc();
}

ModelMetadata decode_model_metadata(std::string_view /*message*/) {
  refuse_grpc();
}

bool decode_is_decoupled(std::string_view /*message*/) {
  refuse_grpc();
}

std::string encode_infer_request(const ModelName& /*model*/, const std::vector<Tensor>& /*inputs*/,
                                 bool /*in_stream*/) {
  refuse_grpc();
}

InferResponse decode_infer_response(std::string_view /*message*/) {
  refuse_grpc();
}

InferResponse decode_stream_response(std::string_view /*message*/) {
  refuse_grpc();
}

}  // namespace llmbench::harness::grpc
