#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/text/tokenizer.h"

namespace llmbench::engine {

// Turns one request's tokens into text that can be streamed. Every string it returns is valid
// UTF-8, and holds no part of a stop string that matched. Together they are what the tokens add to
// the prompt in the tokenizers library's decoding, with its U+FFFD for invalid bytes.
class Detokenizer {
 public:
  // Throws std::invalid_argument if a stop string is empty or not valid UTF-8.
  Detokenizer(Tokenizer tokenizer, std::vector<std::string> stop_strings,
              std::span<const TokenId> prompt);

  // The text that this token makes safe to send. What a later token could change, and a possible
  // start of a stop string, are held back. Once stopped, the result is always empty.
  std::string push(TokenId token);

  // What is still held back, for when generation ends.
  std::string flush();

  // Whether a stop string has appeared.
  bool stopped() const { return stopped_; }

 private:
  // Fallback bytes in a row. The library decodes them together, and if any part is invalid, every
  // byte of them is a U+FFFD.
  struct ByteRun {
    size_t bytes = 0;
    size_t held = 0;  // the end of held_ that they decode to
    bool spoilt = false;
  };

  void decode(bool at_end);
  void extend_run(char byte);
  void spoil_run();
  void end_run();
  std::string release(bool at_end);
  size_t possible_stop_start() const;

  Tokenizer tokenizer_;
  std::vector<std::string> stop_strings_;
  bool strips_space_;      // until the first character of the whole text
  std::string undecoded_;  // between calls, the start of one character
  ByteRun run_;
  std::string held_;     // decoded, and not yet returned
  size_t searched_ = 0;  // this much of held_ has no stop string
  bool stopped_ = false;
};

}  // namespace llmbench::engine
