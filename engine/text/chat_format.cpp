#include "engine/text/chat_format.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/text/jinja_lexer.h"

namespace llmbench::engine {
namespace {

// The known templates are made of these parts.
constexpr const char* optional_preamble =
    "{% if not add_generation_prompt is defined %}"
    "{% set add_generation_prompt = false %}"
    "{% endif %}";
constexpr const char* loop_start = "{% for message in messages %}";
constexpr const char* optional_default_system =
    "{% if loop.first and messages[0]['role'] != 'system' %}{{ 'SYSTEM TURN' }}{% endif %}";
constexpr const char* turns_and_prompt =
    R"({{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }})"
    "{% endfor %}"
    R"({% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

bool is_system_turn(const JinjaToken& token) {
  return token.kind == JinjaToken::Kind::string && token.text.starts_with("<|im_start|>system\n") &&
         token.text.ends_with("<|im_end|>\n");
}

}  // namespace

ChatFormat ChatFormat::from_template(std::string_view jinja_source) {
  std::vector<JinjaToken> tokens = lex_jinja(jinja_source).value_or(std::vector<JinjaToken>());
  ChatFormat format;
  std::string known = loop_start;
  if (const auto turn = std::ranges::find_if(tokens, is_system_turn); turn != tokens.end()) {
    format.default_system_turn_ = std::exchange(turn->text, "SYSTEM TURN");
    known += optional_default_system;
  }
  known += turns_and_prompt;

  if (tokens != lex_jinja(known) && tokens != lex_jinja(optional_preamble + known)) {
    throw std::runtime_error(
        "the model's chat template is not supported: only ChatML is, with or without a default "
        "system message");
  }
  return format;
}

std::string ChatFormat::render(std::span<const ChatMessage> messages) const {
  if (messages.empty()) throw std::invalid_argument("a chat needs at least one message");
  std::string prompt = messages.front().role == "system" ? "" : default_system_turn_;
  for (const auto& [role, content] : messages) {
    prompt.append("<|im_start|>").append(role).append("\n").append(content).append("<|im_end|>\n");
  }
  return prompt + "<|im_start|>assistant\n";
}

}  // namespace llmbench::engine
