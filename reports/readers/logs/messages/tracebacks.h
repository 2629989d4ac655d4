// What the readers of Python's and C++'s exceptions share.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "reports/readers/logs/recogniser.h"

namespace llmbench::reports::logs::tracebacks {

// An exception that has been read, while more lines may yet add to it.
class Thrown {
 public:
  // `line` is the exception's own, and `message` is what follows the type on it.
  Thrown(const Line& line, Identity subject, std::string_view type, std::string_view message,
         Raised::Fate fate, Stack stack = {});

  // Takes the next line of its speaker, which may or may not belong to the message.
  void read_on(std::string_view text);
  // It only passes on a failure from elsewhere.
  void set_wrapper() { nature_ = Nature::wrapper; }
  // Of this one and the one before it in a chain, keeps that which says more, with this one's fate.
  void follow(Thrown earlier, bool is_direct_cause);
  Raised::Fate fate() const { return raised_.fate; }

  void give_to(FactSink& sink) &&;

  // Lines after its own that may add to the message.
  static constexpr int most_message_lines = 8;

 private:
  enum class Nature {
    error,
    consequence,  // of another process's failure, or of being stopped
    wrapper,      // a consequence whose cause, if it has one, is the failure itself
    control,      // what a poll raises when nothing has come
  };
  static Nature nature_of(std::string_view type, std::string_view message);

  Fact fact_;  // but for its content
  Raised raised_;
  Nature nature_;
  int lines_read_ = 0;
  bool wants_next_line_ = false;
};

struct ExceptionLine {
  std::string_view type;
  std::string_view message;
};

// Reads "module.Type: message". A name that does not look like an exception's is taken only if it
// comes right after a frame.
std::optional<ExceptionLine> exception_line(std::string_view text, bool follows_a_frame);
// Likewise where processes wrote into each other's lines.
std::optional<ExceptionLine> torn_exception_line(std::string_view text);

// A line that announces a traceback.
struct Header {
  Raised::Fate fate = Raised::Fate::uncaught;
  Identity subject;
  std::string_view lead;       // if not empty, the traceback's first line must begin with it
  bool is_a_ray_task = false;  // its frames follow at once
};
std::vector<std::string_view> header_cues();
std::optional<Header> header_in(const Line& line);

// Ends that have no Python traceback: std::terminate, a watchdog's error, a fatal signal.
void add_native(Recognisers& all);

}  // namespace llmbench::reports::logs::tracebacks
