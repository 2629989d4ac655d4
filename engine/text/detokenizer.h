#pragma once

#include <string>
#include <vector>

#include "engine/text/tokenizer.h"

namespace llmbench::engine {

// Turns one request's tokens into text that can be streamed. Every string it returns is valid
// UTF-8, with U+FFFD in place of invalid bytes, and holds no part of a stop string that matched.
class Detokenizer {
 public:
  // Throws std::invalid_argument if a stop string is empty or not valid UTF-8.
  Detokenizer(Tokenizer tokenizer, std::vector<std::string> stop_strings);

  // The text that this token makes safe to send. An unfinished character and a possible start of
  // a stop string are held back. Once stopped, the result is always empty.
  std::string push(TokenId token);

  // What is still held back, for when generation ends.
  std::string flush();

  // Whether a stop string has appeared.
  bool stopped() const { return stopped_; }

 private:
  std::string release(bool at_end);
  void decode(bool at_end);
  size_t possible_stop_start() const;

  Tokenizer tokenizer_;
  std::vector<std::string> stop_strings_;
  std::string undecoded_;  // between calls, the start of one character
  std::string held_;       // decoded, and not yet returned
  bool stopped_ = false;
};

}  // namespace llmbench::engine
