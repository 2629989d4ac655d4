// The tokenizer and the chat template of models that have none of their own.
#pragma once

#include <optional>
#include <string>

namespace llmbench::engine {

struct GeneratedTokenizer {
  std::string json;
  int size;
};

// Byte-level BPE. With no `size`, it is just large enough for each common word to be one token.
// Throws std::runtime_error for a size that cannot be had.
GeneratedTokenizer generate_tokenizer(std::optional<int> size);

inline constexpr int generated_eos_token = 2;

inline constexpr const char* generated_chat_template =
    "{% for message in messages %}"
    R"({{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }})"
    "{% endfor %}"
    R"({% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

}  // namespace llmbench::engine
