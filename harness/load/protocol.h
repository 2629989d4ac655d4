#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "reports/model/run.h"

namespace llmbench::harness {

struct Message {
  std::string role;  // "system", "user" or "assistant"
  std::string text;
};

struct Prompt {
  std::string text;  // the user's newest message
  int output_tokens = 0;
  std::string params_json = "{}";  // an object to merge into the body; a null removes a field
  std::vector<Message> history;    // what came before it in a chat

  // For APIs that have no notion of a chat. A line break parts messages that would run together.
  std::string whole_text() const {
    std::string whole;
    const auto append = [&](const std::string& next) {
      const bool parted = whole.empty() || whole.ends_with(' ') || whole.ends_with('\n') ||
                          next.starts_with(' ') || next.starts_with('\n');
      if (!parted) whole += '\n';
      whole += next;
    };
    for (const Message& message : history) append(message.text);
    append(text);
    return whole;
  }
};

// One request, from its sending to the end of its reply.
struct Exchange {
  // Comes with its number, stage and schedule; the protocol fills in the rest as it learns it.
  reports::RequestRecord& record;
  std::function<void(int64_t token_events)> on_progress;
  // Called once, never from inside send(), and after the last use of `record`.
  std::function<void(bool server_unreachable)> on_end;
  std::string* reply = nullptr;  // if set, the generated text is appended to it
  int64_t cancel_after = 0;      // if set, hangs up after so many token events
};

// For a stream, after each token event. One without an end would fill the memory, and never stall.
inline void fail_if_endless(reports::RequestRecord& record) {
  // Reasoning may not count towards the length that was asked for, and `n` multiplies it.
  constexpr int64_t most_events_beyond_length = 1'000'000;
  if (std::ssize(record.token_ns) - most_events_beyond_length > record.requested_tokens)
    record.fail(reports::FailureKind::malformed, "the stream ran 1,000,000 events past its length");
}

// How prompts reach a server and its replies come back.
class Protocol {
 public:
  virtual ~Protocol() = default;

  // Whether tokens are seen as they are made. If not, a busy server is as silent as a hung one.
  virtual bool streams() const = 0;

  // Opens connections for so many requests at once, so that no request's time includes that. It
  // cannot fail, and does not wait long for a server that takes fewer.
  virtual void prepare(int /*requests*/, const std::function<void()>& on_ready) { on_ready(); }
  virtual void send(const Prompt& prompt, Exchange exchange) = 0;
  // Forgets the requests in flight. None of their callbacks runs after this.
  virtual void close() = 0;
};

}  // namespace llmbench::harness
