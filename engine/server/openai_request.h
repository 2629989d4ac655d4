#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "engine/runtime/engine.h"
#include "engine/text/chat_format.h"

namespace llmbench::engine {

enum class Endpoint { chat, completions };

// What a request is checked against.
struct ServedModel {
  std::string name;
  Tokenizer tokenizer;
  std::optional<ChatFormat> chat_format;
  std::string why_no_chat;
  int vocab_size;
  int max_length;
};

struct CompletionRequest {
  Request request;
  bool stream = false;
  bool include_usage = false;
  bool return_token_ids = false;
};

struct RequestError : std::runtime_error {
  RequestError(int http_status, const std::string& cause, std::string field = {})
      : runtime_error(cause), status(http_status), parameter(std::move(field)) {}

  int status;
  std::string parameter;
};

// Throws RequestError. Unknown fields are ignored, but those that ask for something that the engine
// does not do are refused.
CompletionRequest parse_completion_request(Endpoint endpoint, std::string_view body,
                                           const ServedModel& model);

}  // namespace llmbench::engine
