// Prompts and timed traces, from the files that people keep them in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace llmbench::harness {

// What a user says. It has text, or else a length to make some up to.
struct Turn {
  std::string text;
  int prompt_tokens = 0;
  int output_tokens = 0;            // zero if the file does not say
  std::string recorded_reply;       // where the file has that in place of a length
  std::optional<int64_t> delay_ns;  // after the reply to the turn before
};

struct Conversation {
  std::string system;
  std::vector<Turn> turns;          // never empty
  std::optional<int64_t> start_ns;  // from the earliest in the file
  // Each names Dataset::block_tokens of the first prompt. Equal ids stand for equal text.
  std::vector<uint64_t> block_ids;
};

struct Dataset {
  static constexpr int block_tokens = 512;

  std::vector<Conversation> conversations;  // never empty; by start, or as in the file
  std::string digest;                       // of the above, and so not of how the file was saved
  std::vector<std::string> notes;           // sentences on what was passed over or assumed

  bool is_timed() const { return conversations.front().start_ns.has_value(); }
};

// Tells the format by the content. Throws std::runtime_error as "FILE:LINE: cause", or as
// "FILE: cause" where no row is to blame.
Dataset read_dataset(const std::filesystem::path& file);

}  // namespace llmbench::harness
