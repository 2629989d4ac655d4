// The targets of the engine: a model's files, and what clients send.
#include <stdexcept>

#include <utf8proc.h>

#include "engine/model/checkpoint/checkpoint.h"
#include "engine/model/checkpoint/generated_tokenizer.h"
#include "engine/model/checkpoint/tokenizer_files.h"
#include "engine/server/openai_request.h"
#include "engine/text/chat_format.h"
#include "engine/text/detokenizer.h"
#include "tests/fuzz/bundle.h"
#include "tests/fuzz/targets.h"

namespace llmbench::fuzz {
namespace {

engine::ModelFiles model_files(std::string_view input) {
  engine::ModelFiles::Contents contents;
  for (const Piece& file : split_bundle(input)) contents[file.name] = file.view();
  return {"fuzz", std::move(contents)};
}

// By another decoder than the engine's.
void require_utf8(std::string_view text) {
  for (utf8proc_int32_t character = 0; !text.empty();) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &character);
    if (length < 0) throw std::logic_error("streamed text is not UTF-8");
    text.remove_prefix(length);
  }
}

}  // namespace

size_t fuzz_checkpoints(std::string_view input) {
  try {
    const engine::StoredModel model = engine::read_stored_model(model_files(input));
    for (const auto& [name, tensor] : model.tensors) {
      std::vector<float> row(tensor.cols);
      for (int64_t index = 0; index < tensor.rows; ++index) tensor.read(index, 0, row);
    }
    return model.tensors.size();
  } catch (const std::runtime_error&) {
    return 0;
  }
}

// It encodes the piece named "text", and decodes that and then its bytes as ids.
size_t fuzz_tokenizers(std::string_view input) {
  const engine::ModelFiles files = model_files(input);
  try {
    const engine::Tokenizer tokenizer = engine::read_tokenizer(files);
    const engine::ModelFile text = files.read("text");
    std::vector<engine::TokenId> tokens = tokenizer.encode(text.bytes, true);
    const size_t encoded = tokens.size();
    for (const unsigned char byte : text.bytes) tokens.push_back(byte);
    engine::Detokenizer decoder(tokenizer, {"é!"}, {});
    for (const engine::TokenId token : tokens) require_utf8(decoder.push(token));
    require_utf8(decoder.flush());
    return encoded;
  } catch (const std::runtime_error&) {
    return 0;
  } catch (const std::invalid_argument&) {
    return 0;
  }
}

size_t fuzz_chat_templates(std::string_view input) {
  const std::vector<engine::ChatMessage> chat{
      {"system", " Be brief. "}, {"user", "Héllo"}, {"assistant", "Hi\n"}, {"user", ""}};
  try {
    return engine::ChatFormat::from_template(input, {{"bos_token", "<s>"}}).render(chat).size();
  } catch (const std::runtime_error&) {
    return 0;
  } catch (const std::invalid_argument&) {
    return 0;
  }
}

size_t fuzz_requests(std::string_view input) {
  static const engine::ServedModel model = [] {
    const auto [json, size] = engine::generate_tokenizer(std::nullopt);
    return engine::ServedModel{
        .name = "m",
        .tokenizer = engine::Tokenizer::from_json(json),
        .chat_format = engine::ChatFormat::from_template(engine::generated_chat_template),
        .vocab_size = size,
        .max_length = 2048};
  }();
  const auto is_accepted = [&](engine::Endpoint endpoint) {
    try {
      parse_completion_request(endpoint, input, model);
      return true;
    } catch (const engine::RequestError&) {
      return false;
    }
  };
  return is_accepted(engine::Endpoint::chat) || is_accepted(engine::Endpoint::completions) ? 1 : 0;
}

}  // namespace llmbench::fuzz
