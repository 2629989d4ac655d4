#include "engine/model/checkpoint/generated_tokenizer.h"

#include <set>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>

#include "engine/text/byte_alphabet.h"
#include "engine/text/common_words.h"

namespace llmbench::engine {
namespace {

constexpr const char* special_tokens[] = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};

// UTF-8 has no byte from 0xF5 on.
constexpr int fewest_tokens = std::ssize(special_tokens) + 0xF5;
constexpr int most_tokens = 1 << 20;

// The special tokens, the 256 bytes, then every prefix of every common " word". Each merge adds one
// letter to a token that starts with the space, so no merge can keep a word from forming. Numbers,
// which no merge leads to, fill the rest.
class Vocabulary {
 public:
  Vocabulary(int least_size, int most_size) {
    for (const char* token : special_tokens) {
      added_.push_back(fmt::format(R"({{"id": {}, "content": "{}", "special": true,
          "normalized": false, "single_word": false, "lstrip": false, "rstrip": false}})",
                                   size(), token));
      add(token);
    }
    for (int byte = 0; byte < 256 && size() < most_size; ++byte) {
      add(std::string{static_cast<char>(byte)});
    }
    std::set<std::string> known;
    for (const std::string_view word : common_words()) {
      std::string prefix = " ";
      for (const char letter : word) {
        if (size() < most_size && known.insert(prefix + letter).second) {
          merges_.push_back(fmt::format(R"(["{}", "{}"])", spell_bytes(prefix), letter));
          add(prefix + letter);
        }
        prefix += letter;
      }
    }
    while (size() < least_size) add(fmt::format(" {}", size()));
  }

  int size() const { return static_cast<int>(entries_.size()); }

  std::string tokenizer_json() const {
    return fmt::format(R"({{"version": "1.0", "added_tokens": [{0}],
        "pre_tokenizer": {1}, "decoder": {1},
        "model": {{"type": "BPE", "vocab": {{{2}}}, "merges": [{3}]}}}})",
                       fmt::join(added_, ", "),
                       R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true})",
                       fmt::join(entries_, ", "), fmt::join(merges_, ", "));
  }

 private:
  void add(const std::string& bytes) {
    const char* escape = bytes == "\"" || bytes == "\\" ? "\\" : "";
    entries_.push_back(fmt::format(R"("{}{}": {})", escape, spell_bytes(bytes), size()));
  }

  // JSON fragments.
  std::vector<std::string> added_;
  std::vector<std::string> entries_;
  std::vector<std::string> merges_;
};

}  // namespace

GeneratedTokenizer generate_tokenizer(std::optional<int> size) {
  if (size && (*size < fewest_tokens || *size > most_tokens)) {
    throw std::runtime_error(fmt::format(
        "there is no tokenizer.json, and a generated one needs a vocab_size from {} to {}, not {}",
        fewest_tokens, most_tokens, *size));
  }
  const Vocabulary vocabulary(size.value_or(0), size.value_or(most_tokens));
  return {vocabulary.tokenizer_json(), vocabulary.size()};
}

}  // namespace llmbench::engine
