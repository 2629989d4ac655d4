#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/server/openai_request.h"

namespace llmbench::engine {

// Writes the reply to one request in OpenAI's format, as vLLM does.
class CompletionResponse {
 public:
  CompletionResponse(Endpoint endpoint, const CompletionRequest& request, std::string model);

  // When streaming: the server-sent events for this output, through [DONE] if it is the last.
  std::string events(const Output& output);

  // Otherwise: add every output, then take the body.
  void add(const Output& output);
  std::string body() const;

 private:
  Endpoint endpoint_;
  bool include_usage_;
  bool return_token_ids_;
  std::string id_;
  std::string model_;
  int64_t created_;
  size_t prompt_tokens_;
  std::string event_start_;  // of every event, up to its choices

  std::vector<TokenId> tokens_;
  std::string text_;
  int cached_tokens_ = 0;
  FinishReason finish_ = FinishReason::length;
};

std::string openai_error_body(int status, std::string_view cause, std::string_view parameter = {});
std::string model_list_body(const ServedModel& model);

}  // namespace llmbench::engine
