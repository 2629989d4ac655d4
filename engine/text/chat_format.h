#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "engine/text/tokenizer_config.h"

namespace llmbench::engine {

struct ChatMessage {
  std::string role;
  std::string content;
};

// A model's chat template, which renders as in transformers' apply_chat_template. Immutable, so
// any number of threads may share one.
class ChatFormat {
 public:
  // Throws std::runtime_error if the template is malformed, or if a chat of one message already
  // needs a construct that is not supported.
  static ChatFormat from_template(std::string_view jinja_source,
                                  const SpecialTokens& special_tokens = {});

  // The prompt, up to where the assistant's reply starts. It holds its own special tokens, so
  // encode it with add_special_tokens = false. Throws std::invalid_argument if there is no message,
  // or if the template rejects these messages or fails on them.
  std::string render(std::span<const ChatMessage> messages) const;

 private:
  struct Program;
  std::shared_ptr<const Program> program_;
};

}  // namespace llmbench::engine
