#include "harness/load/grpc/messages.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <fmt/core.h>

#include "harness/load/grpc/call.h"

namespace llmbench::harness::grpc {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are copied as they are");

using protozero::pbf_wire_type;
using protozero::pbf_writer;

// The numbers of the fields, by message.
namespace field {
// ModelInferRequest and ModelInferResponse; the queries about a model share the first two.
constexpr uint32_t model_name = 1, model_version = 2, parameters = 4, tensors = 5, raw_outputs = 6,
                   raw_inputs = 7;
// A tensor, and its metadata.
constexpr uint32_t name = 1, datatype = 2, shape = 3, contents = 5;
// InferTensorContents.
constexpr uint32_t first_integers = 2, last_integers = 5, strings = 8;
// An entry of a map, and InferParameter.
constexpr uint32_t key = 1, value = 2, bool_param = 1;
// ModelStreamInferResponse.
constexpr uint32_t error_message = 1, infer_response = 2;
// ModelReadyResponse and ModelMetadataResponse.
constexpr uint32_t ready = 1, inputs = 4, outputs = 5;
// ModelConfigResponse, ModelConfig and ModelTransactionPolicy.
constexpr uint32_t config = 1, transaction_policy = 19, decoupled = 1;
}  // namespace field

// A field that has been read whole. protozero only asserts that a field has the type asked for.
struct Field {
  uint32_t number = 0;
  std::optional<int64_t> integer;
  std::string_view bytes;

  // A list of integers may be packed into one field, or be a field for each.
  void append_integers(std::vector<int64_t>& list) const {
    if (integer) list.push_back(*integer);
    for (const char* at = bytes.data(); at != bytes.data() + bytes.size();) {
      list.push_back(static_cast<int64_t>(protozero::decode_varint(&at, bytes.end())));
    }
  }
};

template <typename Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      if (reader.wire_type() == pbf_wire_type::varint) {
        visit(Field{.number = reader.tag(), .integer = reader.get_int64()});
      } else if (reader.wire_type() == pbf_wire_type::length_delimited) {
        const uint32_t number = reader.tag();
        const protozero::data_view bytes = reader.get_view();
        visit(Field{.number = number, .bytes = {bytes.data(), bytes.size()}});
      } else {
        reader.skip();
      }
    }
  } catch (const protozero::exception&) {
    throw Malformed("a message is not valid protobuf");
  }
}

// An absent field reads as empty.
Field find_field(std::string_view message, uint32_t number) {
  Field last;
  for_each_field(message, [&](const Field& each) {
    if (each.number == number) last = each;
  });
  return last;
}

bool find_flag(std::string_view message, uint32_t number) {
  return find_field(message, number).integer.value_or(0) != 0;
}

TensorType decode_tensor_type(std::string_view message) {
  TensorType type;
  for_each_field(message, [&](const Field& each) {
    if (each.number == field::name) type.name = each.bytes;
    if (each.number == field::datatype) type.datatype = each.bytes;
    if (each.number == field::shape) each.append_integers(type.shape);
  });
  return type;
}

// A tensor of a response. Its elements are in `raw` or in `typed`, as the server pleases.
struct Output {
  std::string_view name;
  std::string_view datatype;
  std::string_view typed;
  std::string_view raw;

  Output(std::string_view message, std::string_view raw_contents) : raw(raw_contents) {
    for_each_field(message, [&](const Field& each) {
      if (each.number == field::name) name = each.bytes;
      if (each.number == field::datatype) datatype = each.bytes;
      if (each.number == field::contents) typed = each.bytes;
    });
  }

  [[noreturn]] void refuse(std::string_view complaint) const {
    throw Malformed(fmt::format("the output {} {}", name, complaint));
  }

  std::string_view take(size_t bytes) {
    if (raw.size() < bytes) refuse("is cut short");
    const std::string_view taken = raw.substr(0, bytes);
    raw.remove_prefix(bytes);
    return taken;
  }

  int64_t take_integer(size_t bytes) {
    int64_t number = 0;
    std::memcpy(&number, take(bytes).data(), bytes);
    return number;
  }

  std::string take_text() {
    if (datatype != "BYTES") refuse("is not text");
    std::string text;
    while (!raw.empty()) text += take(take_integer(4));
    for_each_field(typed, [&](const Field& each) {
      if (each.number == field::strings) text += each.bytes;
    });
    return text;
  }

  // There is an element for each sequence, when a request asks for several.
  int64_t take_count() {
    const bool wide = datatype == "INT64" || datatype == "UINT64";
    if (!wide && datatype != "INT32" && datatype != "UINT32") refuse("is not a count");
    std::vector<int64_t> counts;
    while (!raw.empty()) counts.push_back(take_integer(wide ? 8 : 4));
    for_each_field(typed, [&](const Field& each) {
      if (each.number >= field::first_integers && each.number <= field::last_integers) {
        each.append_integers(counts);
      }
    });
    int64_t sum = 0;
    for (const int64_t count : counts) {
      if (count < 0 || count > INT32_MAX - sum) refuse("is not a count");
      sum += count;
    }
    return sum;
  }
};

}  // namespace

void require_messages() {}

std::string encode_model_query(const ModelName& model) {
  std::string message;
  pbf_writer writer(message);
  writer.add_string(field::model_name, model.name);
  if (!model.version.empty()) writer.add_string(field::model_version, model.version);
  return message;
}

bool decode_model_ready(std::string_view message) {
  return find_flag(message, field::ready);
}

ModelMetadata decode_model_metadata(std::string_view message) {
  ModelMetadata model;
  for_each_field(message, [&](const Field& each) {
    if (each.number == field::inputs) model.inputs.push_back(decode_tensor_type(each.bytes));
    if (each.number == field::outputs) model.outputs.push_back(decode_tensor_type(each.bytes));
  });
  return model;
}

bool decode_is_decoupled(std::string_view message) {
  const std::string_view config = find_field(message, field::config).bytes;
  return find_flag(find_field(config, field::transaction_policy).bytes, field::decoupled);
}

std::string encode_infer_request(const ModelName& model, const std::vector<Tensor>& inputs,
                                 bool in_stream) {
  std::string message = encode_model_query(model);
  pbf_writer writer(message);
  if (in_stream) {
    pbf_writer entry(writer, field::parameters);
    entry.add_string(field::key, "triton_enable_empty_final_response");
    pbf_writer(entry, field::value).add_bool(field::bool_param, true);
  }
  for (const auto& [type, contents] : inputs) {
    pbf_writer tensor(writer, field::tensors);
    tensor.add_string(field::name, type.name);
    tensor.add_string(field::datatype, type.datatype);
    tensor.add_packed_int64(field::shape, type.shape.begin(), type.shape.end());
  }
  for (const Tensor& input : inputs) writer.add_bytes(field::raw_inputs, input.contents);
  return message;
}

InferResponse decode_infer_response(std::string_view message) {
  InferResponse response;
  std::vector<std::string_view> tensors;
  std::vector<std::string_view> raw;
  for_each_field(message, [&](const Field& each) {
    if (each.number == field::tensors) tensors.push_back(each.bytes);
    if (each.number == field::raw_outputs) raw.push_back(each.bytes);
    if (each.number == field::parameters &&
        find_field(each.bytes, field::key).bytes == "triton_final_response") {
      response.is_final = find_flag(find_field(each.bytes, field::value).bytes, field::bool_param);
    }
  });
  if (!raw.empty() && raw.size() != tensors.size()) {
    throw Malformed(fmt::format("a response has {} outputs, but the contents of {}", tensors.size(),
                                raw.size()));
  }
  raw.resize(tensors.size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    Output output(tensors[index], raw[index]);
    if (output.name == "text_output") response.text = output.take_text();
    if (output.name == "num_input_tokens") response.input_tokens = output.take_count();
    if (output.name == "num_output_tokens") response.output_tokens = output.take_count();
  }
  return response;
}

InferResponse decode_stream_response(std::string_view message) {
  InferResponse response = decode_infer_response(find_field(message, field::infer_response).bytes);
  response.error = find_field(message, field::error_message).bytes.substr(0, max_excerpt_bytes);
  return response;
}

}  // namespace llmbench::harness::grpc
