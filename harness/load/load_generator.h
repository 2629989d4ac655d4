#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "harness/load/http_client.h"
#include "harness/load/openai.h"
#include "harness/load/workload.h"
#include "reports/readers/run_folder.h"

namespace llmbench::harness {

struct LoadStatus {
  int stage = 0;
  int64_t stage_started_ns = 0;
  int64_t completed = 0;  // these three in this stage
  int64_t failed = 0;
  int64_t token_events = 0;
  int64_t in_flight = 0;  // with users who pause after a refused connection
  uint64_t progress = 0;  // tokens and completed requests; not pings, and not error replies
  bool server_was_unreachable = false;
};

// Sends a scenario's stages, one after another, and writes each request to the run folder.
class LoadGenerator {
 public:
  LoadGenerator(EventLoop& loop, HttpClient& client, const Scenario& scenario,
                std::optional<std::string> model, reports::RunWriter& writer);

  void start() { start_stage(0); }
  bool finished() const { return finished_; }
  LoadStatus status() const;

  // The requests in flight, as they would be recorded with this outcome.
  std::vector<reports::RequestRecord> unfinished(reports::Outcome outcome) const;

  // Sends no more, and records the requests in flight with this outcome.
  void abandon(reports::Outcome outcome);

 private:
  struct InFlight {
    reports::RequestRecord record;
    OpenAiReply reply{record};
  };

  const Stage& stage() const { return scenario_.stages[status_.stage]; }
  void start_stage(int index);
  bool may_send(int64_t time_ns) const;
  void await_next_arrival();
  void send(int64_t scheduled_ns);
  void on_end(int64_t id, const HttpResult& result);
  void send_next(int64_t time_ns);
  void end_stage_if_drained();

  EventLoop& loop_;
  HttpClient& client_;
  const Scenario& scenario_;
  std::optional<std::string> model_;
  reports::RunWriter& writer_;

  LoadStatus status_;
  std::map<int64_t, InFlight> in_flight_;
  std::optional<ArrivalSchedule> arrivals_;  // set while an open-loop stage has more to send
  int64_t sent_in_stage_ = 0;
  int64_t last_id_ = 0;
  int64_t pausing_users_ = 0;
  bool finished_ = false;
};

}  // namespace llmbench::harness
