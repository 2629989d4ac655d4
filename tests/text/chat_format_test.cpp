#include "engine/text/chat_format.h"

#include <stdexcept>
#include <vector>

#include <gtest/gtest.h>

namespace llmbench::engine {
namespace {

constexpr std::string_view chatml =
    "{% for message in messages %}"
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

constexpr std::string_view hi_prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n";

std::string edited(std::string_view from, std::string_view to) {
  return std::string(chatml).replace(chatml.find(from), from.size(), to);
}

std::string render(std::string_view source, const std::vector<ChatMessage>& messages) {
  return ChatFormat::from_template(source).render(messages);
}

TEST(ChatFormat, RendersChatMl) {
  EXPECT_EQ(render(chatml, {{"user", "Hi"}}), hi_prompt);
}

TEST(ChatFormat, AddsTheDefaultSystemMessageUnlessOneLeads) {
  const std::string source =
      edited("{{",
             "{% if loop.first and messages[0]['role'] != 'system' %}"
             R"({{ '<|im_start|>system\nDon\'t  "lie".<|im_end|>\n' }}{% endif %}{{)");
  EXPECT_EQ(render(source, {{"user", "Hi"}}),
            "<|im_start|>system\nDon't  \"lie\".<|im_end|>\n" + std::string(hi_prompt));
  EXPECT_EQ(render(source, {{"system", "Rhyme."}, {"user", "Hi"}}),
            "<|im_start|>system\nRhyme.<|im_end|>\n" + std::string(hi_prompt));
}

TEST(ChatFormat, IgnoresLayoutThatPrintsNothing) {
  EXPECT_EQ(render(R"({% if not add_generation_prompt is defined %}
  {% set add_generation_prompt = false %}
{% endif %}
{% for message in messages %}
  {{- "<|im_start|>" + message["role"] + "\n" + message["content"] + "<|im_end|>\n" }}
{%- endfor %}
{% if add_generation_prompt -%}
  {{ "<|im_start|>assistant\n" -}}
{% endif %}
)",
                   {{"user", "Hi"}}),
            hi_prompt);
}

TEST(ChatFormat, RefusesAnythingElse) {
  for (const std::string& source : {
           std::string(),
           edited("{% for", "{{ bos_token }}{% for"),
           edited("{% endfor", "\n{% endfor"),
           edited("{{", " {{"),
           edited("['content']", "['content'] | trim"),
           edited("assistant\n", "assistant\n<think>"),
           edited("assistant\n", "assistant\\x0a"),
           edited("{% for", "{{ '<|im_start|>system\nAlways<|im_end|>\n' }}{% for"),
       }) {
    EXPECT_THROW(ChatFormat::from_template(source), std::runtime_error) << source;
  }
}

TEST(ChatFormat, RefusesEveryTruncation) {
  for (size_t size = 0; size < chatml.size(); ++size) {
    EXPECT_THROW(ChatFormat::from_template(chatml.substr(0, size)), std::runtime_error) << size;
  }
}

TEST(ChatFormat, NeedsAMessage) {
  EXPECT_THROW(render(chatml, {}), std::invalid_argument);
}

}  // namespace
}  // namespace llmbench::engine
