#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/runtime/engine.h"
#include "engine/server/openai_request.h"

namespace llmbench::engine {

// The next line of stdin, or nothing at its end. Of one that is too long, only the start is kept.
std::optional<std::string> read_line();

// Answers lines of stdin on stdout. Each line is a conversation of its own, answered greedily.
class Console {
 public:
  // With `prints` off, it computes the replies and shows nothing.
  Console(Engine& engine, const ServedModel& model, int max_tokens, bool prints)
      : engine_(engine), model_(model), max_tokens_(max_tokens), prints_(prints) {}

  void prompt() const { print("> "); }
  // Runs the engine on this thread until the reply is complete. A line that cannot be answered
  // gets an empty reply, and its cause on stderr.
  void answer(const std::string& line);
  // Prompts and answers until the input ends, or for that many lines.
  void converse(int64_t lines = INT64_MAX);

 private:
  Request request_for(const std::string& line) const;
  void print(const std::string& text) const;

  Engine& engine_;
  const ServedModel& model_;
  int max_tokens_;
  bool prints_;
};

}  // namespace llmbench::engine
