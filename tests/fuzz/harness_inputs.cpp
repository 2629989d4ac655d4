// The targets of the load harness: what users write, and what servers send.
#include <algorithm>
#include <stdexcept>

#include "harness/load/api/body_template.h"
#include "harness/load/api/openai.h"
#include "harness/load/api/reply_reader.h"
#include "harness/load/api/triton_generate.h"
#include "harness/load/data/dataset.h"
#include "harness/load/grpc/triton_reply.h"
#include "harness/load/net/reply_parser.h"
#include "harness/scenario/scenario.h"
#include "tests/fuzz/bundle.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

namespace llmbench::fuzz {
namespace {

using reports::Outcome;

std::unique_ptr<harness::HttpFormat> format_of(const std::string& api) {
  const std::string scenario = "{server: {url: 'http://h'}, stages: [{requests: 1}], api: " + api;
  return harness::template_format(harness::parse_scenario(scenario + "}", "fuzz.yaml").api);
}

const auto& http_formats() {
  static const std::array formats{
      harness::openai_format({}, "m"), harness::openai_format({.stream = false}, "m"),
      harness::triton_format({.kind = harness::ApiKind::triton_http, .model = "m"}, "{}"),
      format_of("{kind: http, path: /, body: {p: '{prompt}'}, stream: ndjson, text: response, "
                "done: done, output_tokens: eval_count}"),
      format_of("{kind: http, path: /, body: {p: '{prompt}'}, stream: sse, text: 'text[0]', "
                "cumulative: true}")};
  return formats;
}

// Each piece is a copy, so that a sanitizer sees a view of it that is kept too long.
void for_each_piece(std::string_view bytes, size_t size, const auto& take) {
  for (; !bytes.empty(); bytes.remove_prefix(std::min(size, bytes.size()))) {
    const std::vector piece(bytes.begin(), bytes.begin() + std::min(size, bytes.size()));
    if (!take(std::string_view(piece.data(), piece.size()))) return;
  }
}

// The reply's text, if it completed.
std::optional<std::string> hear_http(const harness::HttpFormat& format, std::string_view bytes,
                                     size_t piece_size) {
  reports::RequestRecord record;
  std::string text;
  const harness::Exchange exchange{record, {}, {}, &text};
  harness::ReplyReader reader(format, exchange);
  harness::ReplyParser parser;
  for_each_piece(bytes, piece_size, [&](std::string_view piece) {
    const std::string_view body = parser.feed(piece);
    return (body.empty() || reader.feed(parser.status(), body, 1)) && parser.error().empty() &&
           !parser.is_done();
  });
  const bool is_whole = parser.is_done() || parser.ends_at_close();
  reader.finish({parser.status(), parser.error().empty() && !is_whole ? "cut" : parser.error()});
  return record.outcome == Outcome::completed ? std::optional(text) : std::nullopt;
}

bool decodes(const auto& decode) {
  try {
    decode();
    return true;
  } catch (const harness::grpc::Malformed&) {
    return false;
  }
}

}  // namespace

// Pieces after the first are overrides.
size_t fuzz_scenarios(std::string_view input) {
  const std::vector<Piece> pieces = split_bundle(input);
  if (pieces.empty()) return 0;
  std::vector<std::string> overrides;
  for (const Piece& piece : std::span(pieces).subspan(1)) overrides.emplace_back(piece.view());
  try {
    return harness::parse_scenario(pieces[0].view(), "fuzz.yaml", overrides).stages.size();
  } catch (const std::runtime_error&) {
    return 0;
  }
}

size_t fuzz_datasets(std::string_view input) {
  const test::TempDir folder;
  try {
    return harness::read_dataset(folder.write("data", input)).conversations.size();
  } catch (const std::runtime_error&) {
    return 0;
  }
}

size_t fuzz_http_streams(std::string_view input) {
  size_t completed = 0;
  for (const auto& format : http_formats()) {
    const auto at_once = hear_http(*format, input, input.size());
    const auto in_pieces = hear_http(*format, input, 1 + input.size() % 61);
    if (at_once && in_pieces && *at_once != *in_pieces)
      throw std::logic_error("a reply's text depends on where its packets end");
    completed += at_once ? 1 : 0;
  }
  return completed;
}

size_t fuzz_grpc_streams(std::string_view input) {
  namespace grpc = harness::grpc;
  reports::RequestRecord record;
  grpc::TritonReply reply({record, [](int64_t /*events*/) {}}, true);
  grpc::Response response;
  response.add_header(":status", "200");
  response.add_header("content-type", "application/grpc");
  const bool is_sound = decodes([&] {
    for_each_piece(input, 1 + input.size() % 61, [&](std::string_view piece) {
      response.add_data(piece);
      while (const auto message = response.next_message()) {
        decodes([&] { grpc::decode_model_metadata(*message); });
        decodes([&] { grpc::decode_is_decoupled(*message); });
        decodes([&] { grpc::decode_infer_response(*message); });
        if (!reply.take(grpc::decode_stream_response(*message), 1)) return false;
      }
      return true;
    });
  });
  response.add_header("grpc-status", "0");
  reply.finish(response.result());
  return is_sound && record.outcome == Outcome::completed ? 1 : 0;
}

}  // namespace llmbench::fuzz
