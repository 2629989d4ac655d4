// The messages of the KServe v2 inference protocol, as Triton's grpc_service.proto defines them.
// Every decoder throws Malformed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace llmbench::harness::grpc {

struct ModelName {
  std::string name;
  std::string version;  // empty for the server's choice
};

struct TensorType {
  std::string name;
  std::string datatype;        // such as "INT32" or "BYTES"
  std::vector<int64_t> shape;  // in metadata, -1 is any size, and so is a batch dimension
};

struct Tensor {
  TensorType type;
  std::string contents;  // little-endian, and each BYTES element after its four-byte length
};

struct ModelMetadata {
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
};

// What a response holds of the outputs that language models have in common.
struct InferResponse {
  std::string error;                     // only in a stream
  std::optional<bool> is_final;          // Triton's mark, which other servers lack
  std::optional<std::string> text;       // text_output
  std::optional<int64_t> input_tokens;   // num_input_tokens: of the whole prompt
  std::optional<int64_t> output_tokens;  // num_output_tokens: of this response alone
};

// Throws std::runtime_error in a build that has no gRPC, as all below then do.
void require_messages();

// The request of ModelReady, ModelMetadata and ModelConfig alike.
std::string encode_model_query(const ModelName& model);
bool decode_model_ready(std::string_view message);
ModelMetadata decode_model_metadata(std::string_view message);
// From ModelConfig: whether the model may answer a request many times.
bool decode_is_decoupled(std::string_view message);

// `in_stream` asks Triton to mark the end of the reply even when it has nothing left to say.
std::string encode_infer_request(const ModelName& model, const std::vector<Tensor>& inputs,
                                 bool in_stream);
InferResponse decode_infer_response(std::string_view message);
InferResponse decode_stream_response(std::string_view message);

}  // namespace llmbench::harness::grpc
