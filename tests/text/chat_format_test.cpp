// What templates print is compared with transformers in tests/interop/test_chat_template.py.

#include "engine/text/chat_format.h"

#include <map>
#include <stdexcept>
#include <vector>

#include <gmock/gmock.h>

namespace llmbench::engine {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view turns =
    "{{ bos_token }}{% for turn in messages %}{# one line each #}\n"
    "  {% if turn['role'] == 'tool' %}{{ turn | pprint }}{% endif %}\n"
    "  {% if turn.role == 'system' %}{{ raise_exception('No \\u00e9 system') }}{% endif %}\n"
    "{{ turn.role }}: {{ turn.content[:9] | trim }}\n"
    "{% endfor %}";

std::string render(std::string_view source, const std::vector<ChatMessage>& messages) {
  return ChatFormat::from_template(source, {{"bos_token", "<s>"}}).render(messages);
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

void expect_refusal(const std::string& source, const std::string& cause) {
  EXPECT_THAT([&] { ChatFormat::from_template(source); },
              ThrowsMessage<std::runtime_error>(HasSubstr(cause)))
      << source.substr(0, 200);
}

TEST(ChatFormat, PrintsMessagesAsText) {
  EXPECT_EQ(render(turns, {{"user", " {{ 1 }}"}, {"assistant", "Hi"}}),
            "<s>user: {{ 1 }}\nassistant: Hi\n");
}

TEST(ChatFormat, RejectsOnlyTheChatsThatCannotBeRendered) {
  const std::map<std::string, std::vector<ChatMessage>> chats = {
      {"No é system", {{"system", ""}}},
      {"the filter 'pprint' on a dict is not supported", {{"tool", ""}}},
      {"not valid UTF-8", {{"user", "\xC3"}}},
      {"at least one message", {}},
  };
  for (const auto& chat : chats) {
    EXPECT_THAT([&] { render(turns, chat.second); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(chat.first)));
  }
}

TEST(ChatFormat, NamesWhatIsUnsupportedOrMalformedAtOnce) {
  expect_refusal("\n{% if tools %}{% include 'a' %}{% endif %}", "line 2: the tag 'include'");
  expect_refusal("{% break %}", "the tag 'break' in this place");
  expect_refusal("{{ messages | groupby('role') }}", "the filter 'groupby'");
  expect_refusal("{{ 1 is callable }}", "the test 'callable'");
  expect_refusal("{{ 'a'.zfill(2) }}", "the method 'zfill'");
  expect_refusal("{{ 'a b'.split(' ', 1, 2) }}", "argument 3 of 'split'");
  expect_refusal("{{ messages[0].items }}", "the attribute 'items'");
  expect_refusal("{{ messages }}", "printing a list");
  expect_refusal("{{ 1.5 }}", "the number 1.5");
  expect_refusal("{{ 1 / 2 }}", "1 / 2");
  expect_refusal("{{ 9223372036854775807 + 1 }}", "9223372036854775807 + 1");
  expect_refusal("{{ 1 < 2 < 3 }}", "a chain of comparisons");
  expect_refusal("{{ 'ß' | upper }}", "not ASCII");
  expect_refusal("{% set n = namespace() %}{% set n.n = n %}", "a namespace inside another value");
  expect_refusal("{% set g = [1] | select %}{{ g | first }}{{ g | first }}", "a generator twice");
  expect_refusal("{% if true %}\n\n", "line 2: expected 'endif'");
  expect_refusal("{% endfor %}", "expected a statement, but found 'endfor'");
  expect_refusal("\xFF", "not valid UTF-8");
}

TEST(ChatFormat, RefusesEveryTruncationInsideAStatement) {
  for (size_t size = turns.find("{%") + 2; size < turns.size(); ++size) {
    expect_refusal(std::string(turns.substr(0, size)), "line ");
  }
}

TEST(ChatFormat, BoundsNesting) {
  for (const char* opener : {"(", "[", "not ", "-", "1 + ", "1 if 1 else "}) {
    expect_refusal("{{ " + repeated(opener, 10'000) + "1 }}", "nesting");
  }
  expect_refusal(repeated("{% if true %}", 10'000), "nesting");
  expect_refusal("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nesting");
  expect_refusal(
      "{% set n = namespace(x=1) %}{% for i in range(999) %}{% set n.x = [n.x] %}{% endfor %}",
      "nesting");
}

TEST(ChatFormat, BoundsStepsAndSize) {
  expect_refusal("{% for i in range(99999) %}{% set r = range(99999) %}{% endfor %}", "steps");
  expect_refusal(
      "{% set n = namespace(x='a') %}{% for i in range(99) %}{% set n.x = n.x + n.x %}{% endfor %}",
      "longer than 32 MiB");
  expect_refusal("{% for i in range(999) %}" + std::string(99'999, 'a') + "{% endfor %}",
                 "longer than 32 MiB");
  expect_refusal(std::string(2 << 20, 'a'), "longer than 1 MiB");
}

}  // namespace
}  // namespace llmbench::engine
