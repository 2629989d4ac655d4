#include "engine/server/openai_response.h"

#include <algorithm>
#include <ctime>
#include <random>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace llmbench::engine {
namespace {

using Json = nlohmann::ordered_json;

// An error may quote bytes of the request that are not UTF-8.
std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// `text` is valid UTF-8.
void append_quoted(std::string& json, const std::string& text) {
  const auto is_escaped = [](unsigned char byte) {
    return byte < ' ' || byte == '"' || byte == '\\';
  };
  if (std::ranges::any_of(text, is_escaped)) {
    json += to_text(text);
  } else {
    json.append(1, '"').append(text).append(1, '"');
  }
}

const char* name_of(FinishReason finish) {
  return finish == FinishReason::stop ? "stop" : "length";
}

std::string make_id(Endpoint endpoint) {
  thread_local std::mt19937_64 random(std::random_device{}());
  return fmt::format("{}-{:016x}", endpoint == Endpoint::chat ? "chatcmpl" : "cmpl", random());
}

Json make_choice(const char* key, Json content, std::optional<FinishReason> finish) {
  Json reason;
  if (finish) reason = name_of(*finish);
  return {
      {"index", 0}, {key, std::move(content)}, {"logprobs", nullptr}, {"finish_reason", reason}};
}

Json make_usage(size_t prompt_tokens, int cached_tokens, size_t output_tokens) {
  return {{"prompt_tokens", prompt_tokens},
          {"completion_tokens", output_tokens},
          {"total_tokens", prompt_tokens + output_tokens},
          {"prompt_tokens_details", {{"cached_tokens", cached_tokens}}}};
}

}  // namespace

CompletionResponse::CompletionResponse(Endpoint endpoint, const CompletionRequest& request,
                                       std::string model)
    : endpoint_(endpoint),
      include_usage_(request.include_usage),
      return_token_ids_(request.return_token_ids),
      id_(make_id(endpoint)),
      model_(std::move(model)),
      created_(std::time(nullptr)),
      prompt_tokens_(request.request.prompt.size()),
      event_start_(
          fmt::format(R"(data: {{"id":"{}","object":"{}","created":{},"model":{},"choices":[)", id_,
                      endpoint == Endpoint::chat ? "chat.completion.chunk" : "text_completion",
                      created_, to_text(model_))) {}

std::string CompletionResponse::events(const Output& output) {
  constexpr size_t usual_choice_bytes = 160;
  const bool chat = endpoint_ == Endpoint::chat;
  std::string events;
  events.reserve(event_start_.size() + usual_choice_bytes);

  // The role goes out with the first token, not before, where it would fake a short TTFT.
  if (chat && tokens_.empty()) {
    events += event_start_;
    events += to_text(make_choice("delta", {{"role", "assistant"}, {"content", ""}}, {}));
    events += "]}\n\n";
  }
  tokens_.push_back(output.token);

  // As make_choice() would have it. This runs for every token, so it builds no document.
  events += event_start_;
  events += chat ? R"({"index":0,"delta":{"content":)" : R"({"index":0,"text":)";
  append_quoted(events, output.text);
  if (chat) events += '}';
  events += R"(,"logprobs":null,"finish_reason":)";
  events += output.finish ? to_text(name_of(*output.finish)) : "null";
  if (return_token_ids_) events += fmt::format(R"(,"token_ids":[{}])", output.token);
  events += "}]}\n\n";
  if (!output.finish) return events;

  if (include_usage_) {
    const Json usage = make_usage(prompt_tokens_, output.cached_tokens, tokens_.size());
    events += fmt::format("{}],\"usage\":{}}}\n\n", event_start_, to_text(usage));
  }
  return events + "data: [DONE]\n\n";
}

void CompletionResponse::add(const Output& output) {
  tokens_.push_back(output.token);
  text_ += output.text;
  cached_tokens_ = output.cached_tokens;
  if (output.finish) finish_ = *output.finish;
}

std::string CompletionResponse::body() const {
  const bool chat = endpoint_ == Endpoint::chat;
  Json choice = chat ? make_choice("message", {{"role", "assistant"}, {"content", text_}}, finish_)
                     : make_choice("text", text_, finish_);
  if (return_token_ids_) choice["token_ids"] = tokens_;
  return to_text({{"id", id_},
                  {"object", chat ? "chat.completion" : "text_completion"},
                  {"created", created_},
                  {"model", model_},
                  {"choices", Json::array({std::move(choice)})},
                  {"usage", make_usage(prompt_tokens_, cached_tokens_, tokens_.size())}});
}

std::string openai_error_body(int status, std::string_view cause, std::string_view parameter) {
  return to_text({{"error",
                   {{"message", cause},
                    {"type", status < 500 ? "invalid_request_error" : "server_error"},
                    {"param", parameter.empty() ? Json() : Json(parameter)},
                    {"code", status}}}});
}

std::string model_list_body(const ServedModel& model) {
  const Json entry{{"id", model.name},
                   {"object", "model"},
                   {"created", std::time(nullptr)},
                   {"owned_by", "llmbench"},
                   {"max_model_len", model.max_length}};
  return to_text({{"object", "list"}, {"data", Json::array({entry})}});
}

}  // namespace llmbench::engine
