#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "harness/load/event_loop.h"
#include "harness/load/parameters.h"
#include "harness/load/protocol.h"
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
  LoadGenerator(EventLoop& loop, Protocol& protocol, const Scenario& scenario,
                const StageParameters& parameters, reports::RunWriter& writer);

  void start() { start_stage(0); }
  bool finished() const { return finished_; }
  LoadStatus status() const;
  // If not, status().progress moves only when a request completes.
  bool streams() const { return protocol_.streams(); }

  // The requests in flight, as they would be recorded with this outcome.
  std::vector<reports::RequestRecord> unfinished(reports::Outcome outcome) const;

  // Sends no more, and records the requests in flight with this outcome.
  void abandon(reports::Outcome outcome);

 private:
  const Stage& stage() const { return scenario_.stages[status_.stage]; }
  void start_stage(int index);
  bool may_send(int64_t time_ns) const;
  void await_next_arrival();
  void send(int64_t scheduled_ns);
  void on_end(int64_t id, bool server_unreachable);
  void send_next(int64_t time_ns);
  void end_stage_if_drained();

  EventLoop& loop_;
  Protocol& protocol_;
  const Scenario& scenario_;
  const StageParameters& parameters_;
  reports::RunWriter& writer_;

  LoadStatus status_;
  std::map<int64_t, reports::RequestRecord> in_flight_;
  std::optional<ArrivalSchedule> arrivals_;  // set while an open-loop stage has more to send
  int64_t sent_in_stage_ = 0;
  int64_t last_id_ = 0;
  int64_t pausing_users_ = 0;
  bool finished_ = false;
};

}  // namespace llmbench::harness
