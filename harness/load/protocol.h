#pragma once

#include <cstdint>
#include <functional>

#include "harness/load/workload.h"
#include "reports/model/run.h"

namespace llmbench::harness {

// One request, from its sending to the end of its reply.
struct Exchange {
  // Comes with its number, stage and schedule; the protocol fills in the rest as it learns it.
  reports::RequestRecord& record;
  std::function<void(int64_t token_events)> on_progress;
  // Called once, never from inside send(), and after the last use of `record`.
  std::function<void(bool server_unreachable)> on_end;
};

// How prompts reach a server and its replies come back.
class Protocol {
 public:
  virtual ~Protocol() = default;

  // Whether tokens are seen as they are made. If not, a busy server is as silent as a hung one.
  virtual bool streams() const = 0;

  virtual void send(const Prompt& prompt, Exchange exchange) = 0;
  // Forgets the requests in flight. None of their callbacks runs after this.
  virtual void close() = 0;
};

}  // namespace llmbench::harness
