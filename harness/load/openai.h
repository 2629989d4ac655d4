// The client's side of OpenAI's streaming protocol. No I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/load/http_client.h"
#include "harness/load/sse.h"
#include "harness/load/workload.h"
#include "reports/model/run.h"

namespace llmbench::harness {

std::string openai_path(ApiKind kind);

struct OpenAiRequest {
  std::string body;
  int64_t max_tokens;  // zero if the parameters removed it
};
OpenAiRequest openai_request(ApiKind kind, const std::optional<std::string>& model,
                             const Prompt& prompt, const std::string& params_json);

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

  // Token events so far, for a watchdog. A long run of empty ones is taken for pings.
  int64_t progress() const { return progress_; }

 private:
  void read_event(std::string_view data, bool is_error, int64_t time_ns);
  void settle_empty_events();

  reports::RequestRecord& record_;
  SseParser events_;
  std::string start_of_body_;  // kept until it proves to be a stream
  std::optional<int64_t> reported_tokens_;
  std::vector<int64_t> empty_events_ns_;
  std::optional<int64_t> empty_finish_ns_;
  int64_t progress_ = 0;
  int empty_in_a_row_ = 0;
  bool is_stream_ = false;
  bool ended_properly_ = false;
};

}  // namespace llmbench::harness
