#include "engine/text/chat_format.h"

#include <stdexcept>

#include "engine/text/jinja/errors.h"
#include "engine/text/jinja/interpreter.h"
#include "engine/text/jinja/parser.h"
#include "engine/text/unicode.h"

namespace llmbench::engine {

struct ChatFormat::Program {
  std::string render(std::span<const ChatMessage> messages) const {
    using jinja::Value;
    const Value role = Value::of_text("role");
    const Value content = Value::of_text("content");
    jinja::Items chat;
    for (const ChatMessage& message : messages) {
      if (!is_valid_utf8(message.role) || !is_valid_utf8(message.content)) {
        throw std::invalid_argument("the text is not valid UTF-8");
      }
      chat.push_back(Value::of_entries(
          {{role, Value::of_text(message.role)}, {content, Value::of_text(message.content)}}));
    }
    jinja::Variables variables{{"messages", Value::of_items(std::move(chat))},
                               {"add_generation_prompt", Value::of_bool(true)},
                               {"tools", Value(jinja::None())},
                               {"documents", Value(jinja::None())}};
    for (const auto& [name, token] : special_tokens) variables[name] = Value::of_text(token);
    return jinja::render_template(statements, std::move(variables));
  }

  // Throws Refusal if the simplest chat meets one. Other errors may depend on the messages.
  void try_out() const try {
    const ChatMessage greeting{"user", "Hello"};
    render({&greeting, 1});
  } catch (const jinja::Error& error) {
    if (dynamic_cast<const jinja::Refusal*>(&error) != nullptr) throw;
  }

  jinja::Block statements;
  SpecialTokens special_tokens;
};

ChatFormat ChatFormat::from_template(std::string_view jinja_source,
                                     const SpecialTokens& special_tokens) try {
  ChatFormat format;
  format.program_ =
      std::make_shared<const Program>(Program{jinja::parse_template(jinja_source), special_tokens});
  format.program_->try_out();
  return format;
} catch (const jinja::Error& error) {
  throw std::runtime_error(std::string("the model's chat template: ") + error.what());
}

std::string ChatFormat::render(std::span<const ChatMessage> messages) const try {
  if (messages.empty()) throw std::invalid_argument("a chat needs at least one message");
  std::string prompt = program_->render(messages);
  if (prompt.empty()) throw jinja::Error("it prints nothing for these messages");
  return prompt;
} catch (const jinja::Raised& raised) {
  throw std::invalid_argument(raised.what());
} catch (const jinja::Error& error) {
  throw std::invalid_argument(std::string("the model's chat template: ") + error.what());
}

}  // namespace llmbench::engine
