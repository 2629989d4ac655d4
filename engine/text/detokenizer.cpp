#include "engine/text/detokenizer.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/text/unicode.h"

namespace llmbench::engine {

Detokenizer::Detokenizer(Tokenizer tokenizer, std::vector<std::string> stop_strings)
    : tokenizer_(std::move(tokenizer)), stop_strings_(std::move(stop_strings)) {
  // Valid UTF-8 can match only at character boundaries, so no cut below splits a character.
  for (const std::string& stop : stop_strings_) {
    if (stop.empty()) throw std::invalid_argument("a stop string is empty");
    if (!is_valid_utf8(stop)) throw std::invalid_argument("a stop string is not valid UTF-8");
  }
}

std::string Detokenizer::push(TokenId token) {
  if (stopped_) return {};
  undecoded_ += tokenizer_.bytes(token);
  return release(/*at_end=*/false);
}

std::string Detokenizer::flush() {
  if (stopped_) return {};
  return release(/*at_end=*/true);
}

std::string Detokenizer::release(bool at_end) {
  decode(at_end);
  size_t end = std::string::npos;
  for (const std::string& stop : stop_strings_) end = std::min(end, held_.find(stop));
  stopped_ = end != std::string::npos;
  if (!stopped_ && !at_end) end = possible_stop_start();

  std::string text = held_.substr(0, end);
  held_.erase(0, end);
  return text;
}

void Detokenizer::decode(bool at_end) {
  using enum Utf8Sequence::Kind;
  std::string_view rest = undecoded_;
  while (!rest.empty()) {
    const auto [kind, size] = first_utf8_sequence(rest);
    if (kind == unfinished && !at_end) break;
    held_ += kind == character ? rest.substr(0, size) : "\uFFFD";
    rest.remove_prefix(size);
  }
  undecoded_.erase(0, undecoded_.size() - rest.size());
}

size_t Detokenizer::possible_stop_start() const {
  std::string_view tail = held_;
  const auto could_follow = [&](const std::string& stop) { return stop.starts_with(tail); };
  while (!tail.empty() && std::ranges::none_of(stop_strings_, could_follow)) tail.remove_prefix(1);
  return held_.size() - tail.size();
}

}  // namespace llmbench::engine
