#include "harness/load/openai.h"

#include <algorithm>

#include <fmt/core.h>

#include "reports/model/json.h"

namespace llmbench::harness {
namespace {

using reports::Json;

constexpr size_t max_error_bytes = 16U << 10;
constexpr size_t max_message_bytes = 300;
constexpr int most_empty_in_a_row = 16;

Json parse_or_null(std::string_view text) {
  try {
    return reports::parse_json(text);
  } catch (const std::exception&) {
    return nullptr;
  }
}

// Null if `object` is not one, or lacks the key.
const Json& field(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found != object.end() ? *found : absent;
}

bool has_text(const Json& value) {
  return value.is_string() && !value.get_ref<const std::string&>().empty();
}

// Servers nest their message in several ways.
std::string error_message(std::string_view body) {
  const Json json = parse_or_null(body);
  for (const Json* message : {&field(field(json, "error"), "message"), &field(json, "error"),
                              &field(json, "message"), &field(json, "detail")}) {
    if (has_text(*message)) return message->get<std::string>().substr(0, max_message_bytes);
  }
  return std::string(body.substr(0, max_message_bytes));
}

enum class Content { none, empty_text, text };

Content content_of(const Json& choice) {
  const Json& delta = field(choice, "delta");
  const Json& text = delta.is_object() ? field(delta, "content") : field(choice, "text");
  if (has_text(text) || has_text(field(delta, "reasoning_content")) ||
      has_text(field(delta, "reasoning")) || !field(delta, "tool_calls").empty()) {
    return Content::text;
  }
  return text.is_string() && field(delta, "role").is_null() ? Content::empty_text : Content::none;
}

std::optional<int64_t> token_count(const Json& object, const char* key) {
  const Json& count = field(object, key);
  if (!count.is_number_integer() || count.get<uint64_t>() > INT32_MAX) return std::nullopt;
  return count.get<int64_t>();
}

}  // namespace

std::string openai_path(ApiKind kind) {
  return kind == ApiKind::openai_chat ? "/v1/chat/completions" : "/v1/completions";
}

OpenAiRequest openai_request(ApiKind kind, const std::optional<std::string>& model,
                             const Prompt& prompt, const std::string& params_json) {
  Json body = Json::object();
  if (model) body["model"] = *model;
  if (kind == ApiKind::openai_chat) {
    body["messages"] = Json::array({{{"role", "user"}, {"content", prompt.text}}});
  } else {
    body["prompt"] = prompt.text;
  }
  body["max_tokens"] = prompt.output_tokens;
  body["ignore_eos"] = true;
  body["stream"] = true;
  body["stream_options"] = {{"include_usage", true}};
  const Json params = Json::parse(params_json);
  for (const auto& [key, value] : params.items()) {
    if (value.is_null()) {
      body.erase(key);
    } else {
      body[key] = value;
    }
  }
  return {reports::to_text(body), token_count(body, "max_tokens").value_or(0)};
}

std::optional<std::string> first_listed_model(std::string_view body) {
  const Json json = parse_or_null(body);
  const Json& models = field(json, "data");
  if (!models.is_array() || models.empty() || !has_text(field(models[0], "id")))
    return std::nullopt;
  return field(models[0], "id").get<std::string>();
}

bool OpenAiReply::feed(int status, std::string_view bytes, int64_t time_ns) {
  if (!is_stream_ && start_of_body_.size() < max_error_bytes) start_of_body_ += bytes;
  if (status != 200) return start_of_body_.size() < max_error_bytes;
  const auto read = [&](std::string_view data, bool is_error) {
    read_event(data, is_error, time_ns);
  };
  if (!events_.feed(bytes, read)) record_.error = "an event of the stream is larger than 4 MiB";
  return record_.error.empty();
}

void OpenAiReply::read_event(std::string_view data, bool is_error, int64_t time_ns) {
  if (!record_.error.empty()) return;
  is_stream_ = true;
  if (data == "[DONE]") {
    ended_properly_ = true;
    return;
  }
  const Json event = parse_or_null(data);
  if (is_error || !field(event, "error").is_null() || field(event, "object") == "error") {
    record_.error = "error in the stream: " + error_message(data);
    return;
  }
  if (!event.is_object()) {
    record_.error = "an event of the stream is not a JSON object";
    return;
  }
  const Json& usage = field(event, "usage");
  if (const auto count = token_count(usage, "completion_tokens")) reported_tokens_ = count;
  if (const auto count = token_count(usage, "prompt_tokens")) record_.prompt_tokens = *count;

  const Json& choices = field(event, "choices");
  if (!choices.is_array() || choices.empty()) return;
  const Json& reason = field(choices[0], "finish_reason");
  const Content content = content_of(choices[0]);
  if (content == Content::text) {
    record_.token_ns.push_back(time_ns);
    empty_in_a_row_ = 0;
    ++progress_;
  } else if (content == Content::empty_text && has_text(reason)) {
    empty_finish_ns_ = time_ns;
  } else if (content == Content::empty_text && empty_in_a_row_ < most_empty_in_a_row) {
    empty_events_ns_.push_back(time_ns);
    ++empty_in_a_row_;
    ++progress_;
  }
  ended_properly_ |= has_text(reason);
  if (reason == "error" || reason == "abort")
    record_.error = "the server ended it with " + reason.dump();
}

// An event with empty text may be a token, such as part of a character, or only a ping. They are
// tokens if the server's own count has room for them.
void OpenAiReply::settle_empty_events() {
  std::vector<int64_t>& times = record_.token_ns;
  const int64_t counted = reported_tokens_.value_or(0);
  if (std::ssize(times) + std::ssize(empty_events_ns_) > counted) return;
  times.insert(times.end(), empty_events_ns_.begin(), empty_events_ns_.end());
  if (empty_finish_ns_ && std::ssize(times) + 1 == counted) times.push_back(*empty_finish_ns_);
  std::ranges::sort(times);
}

void OpenAiReply::finish(const HttpResult& result, int64_t time_ns) {
  if (result.status == 200 && result.error.empty()) {
    events_.finish(
        [&](std::string_view data, bool is_error) { read_event(data, is_error, time_ns); });
  }
  if (result.status != 200 && result.status != 0) {
    record_.error = fmt::format("HTTP {}: {}", result.status, error_message(start_of_body_));
  } else if (record_.error.empty() && !result.error.empty()) {
    record_.error = result.error;
  } else if (record_.error.empty() && !is_stream_) {
    record_.error = "the reply is not an event stream: " + error_message(start_of_body_);
  } else if (record_.error.empty() && !ended_properly_) {
    record_.error = "the reply ended with neither a finish reason nor [DONE]";
  }
  record_.outcome = record_.error.empty() ? reports::Outcome::completed : reports::Outcome::failed;
  record_.ended_ns = time_ns;
  record_.resent = result.resent;
  settle_empty_events();
  record_.output_tokens = reported_tokens_.value_or(std::ssize(record_.token_ns));
}

}  // namespace llmbench::harness
