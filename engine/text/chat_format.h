#pragma once

#include <span>
#include <string>
#include <string_view>

namespace llmbench::engine {

struct ChatMessage {
  std::string role;
  std::string content;
};

// How a model wants a conversation written. Templates are recognised, not executed: the known ones
// are ChatML, and ChatML with a default system message.
class ChatFormat {
 public:
  // Throws std::runtime_error for any other template.
  static ChatFormat from_template(std::string_view jinja_source);

  // The prompt, up to where the assistant's reply starts. It holds its own special tokens, so
  // encode it with add_special_tokens = false. Throws std::invalid_argument if there is no message.
  std::string render(std::span<const ChatMessage> messages) const;

 private:
  std::string default_system_turn_;  // empty in plain ChatML
};

}  // namespace llmbench::engine
