// The client's side of OpenAI's streaming protocol. No I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/load/http_client.h"
#include "harness/load/sse.h"
#include "harness/load/workload.h"
#include "reports/model/run.h"

namespace llmbench::harness {

std::string openai_path(ApiKind kind);
std::string openai_body(ApiKind kind, const std::optional<std::string>& model, const Prompt& prompt,
                        const std::string& params_json);

// From the body of /v1/models.
std::optional<std::string> first_listed_model(std::string_view body);

// Fills in a request's record from its reply. A request succeeds only if it ends properly: an error
// event under status 200 is a failure, and so is a stream that is cut.
class OpenAiReply {
 public:
  explicit OpenAiReply(reports::RequestRecord& record) : record_(record) {}

  // False when there is no point in reading on.
  bool feed(int status, std::string_view bytes, int64_t time_ns);
  void finish(const HttpResult& result, int64_t time_ns);

 private:
  void read_event(std::string_view data, bool is_error, int64_t time_ns);

  reports::RequestRecord& record_;
  SseParser events_;
  std::string error_body_;
  std::optional<int64_t> reported_tokens_;
  bool ended_properly_ = false;
};

}  // namespace llmbench::harness
