#include "engine/server/openai_response.h"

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

std::string make_id(Endpoint endpoint) {
  thread_local std::mt19937_64 random(std::random_device{}());
  return fmt::format("{}-{:016x}", endpoint == Endpoint::chat ? "chatcmpl" : "cmpl", random());
}

Json make_choice(const char* key, Json content, std::optional<FinishReason> finish) {
  Json reason;
  if (finish) reason = *finish == FinishReason::stop ? "stop" : "length";
  return {
      {"index", 0}, {key, std::move(content)}, {"logprobs", nullptr}, {"finish_reason", reason}};
}

Json make_usage(size_t prompt_tokens, size_t output_tokens) {
  return {{"prompt_tokens", prompt_tokens},
          {"completion_tokens", output_tokens},
          {"total_tokens", prompt_tokens + output_tokens}};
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
      prompt_tokens_(request.request.prompt.size()) {}

std::string CompletionResponse::events(const Output& output) {
  const bool chat = endpoint_ == Endpoint::chat;
  Json chunk{{"id", id_},
             {"object", chat ? "chat.completion.chunk" : "text_completion"},
             {"created", created_},
             {"model", model_}};
  std::string events;
  const auto add_event = [&](Json choices) {
    chunk["choices"] = std::move(choices);
    events += "data: " + to_text(chunk) + "\n\n";
  };

  // The role goes out with the first token, not before, where it would fake a short TTFT.
  if (chat && tokens_.empty()) {
    add_event(Json::array({make_choice("delta", {{"role", "assistant"}, {"content", ""}}, {})}));
  }
  tokens_.push_back(output.token);
  Json choice = chat ? make_choice("delta", {{"content", output.text}}, output.finish)
                     : make_choice("text", output.text, output.finish);
  if (return_token_ids_) choice["token_ids"] = Json::array({output.token});
  add_event(Json::array({std::move(choice)}));
  if (!output.finish) return events;

  if (include_usage_) {
    chunk["usage"] = make_usage(prompt_tokens_, tokens_.size());
    add_event(Json::array());
  }
  return events + "data: [DONE]\n\n";
}

void CompletionResponse::add(const Output& output) {
  tokens_.push_back(output.token);
  text_ += output.text;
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
                  {"usage", make_usage(prompt_tokens_, tokens_.size())}});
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
