#include "engine/text/detokenizer.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/text/unicode.h"

namespace llmbench::engine {

constexpr std::string_view replacement_character = "\uFFFD";

Detokenizer::Detokenizer(Tokenizer tokenizer, std::vector<std::string> stop_strings,
                         std::span<const TokenId> prompt)
    : tokenizer_(std::move(tokenizer)),
      stop_strings_(std::move(stop_strings)),
      strips_space_(tokenizer_.strips_first_space() &&
                    std::ranges::all_of(
                        prompt, [&](TokenId token) { return tokenizer_.bytes(token).empty(); })) {
  // Valid UTF-8 can match only at character boundaries, so no cut below splits a character.
  for (const std::string& stop : stop_strings_) {
    if (stop.empty()) throw std::invalid_argument("a stop string is empty");
    if (!is_valid_utf8(stop)) throw std::invalid_argument("a stop string is not valid UTF-8");
  }
}

std::string Detokenizer::push(TokenId token) {
  const std::string_view bytes = tokenizer_.bytes(token);
  if (stopped_ || bytes.empty()) return {};
  if (tokenizer_.is_fallback_byte(token)) {
    extend_run(bytes[0]);
  } else {
    end_run();
    undecoded_ += bytes;
    decode(/*at_end=*/false);
  }
  return release(/*at_end=*/false);
}

std::string Detokenizer::flush() {
  if (stopped_) return {};
  end_run();
  decode(/*at_end=*/true);
  return release(/*at_end=*/true);
}

void Detokenizer::decode(bool at_end) {
  using enum Utf8Sequence::Kind;
  std::string_view rest = undecoded_;
  while (!rest.empty()) {
    const auto [kind, size] = first_utf8_sequence(rest);
    if (kind == unfinished && !at_end) break;
    held_ += kind == character ? rest.substr(0, size) : replacement_character;
    rest.remove_prefix(size);
  }
  undecoded_.erase(0, undecoded_.size() - rest.size());
}

void Detokenizer::extend_run(char byte) {
  ++run_.bytes;
  if (run_.spoilt) return spoil_run();
  undecoded_ += byte;
  const Utf8Sequence::Kind kind = first_utf8_sequence(undecoded_).kind;
  if (kind == Utf8Sequence::Kind::invalid) return spoil_run();
  if (kind == Utf8Sequence::Kind::unfinished) return;
  run_.held += undecoded_.size();
  held_ += std::exchange(undecoded_, {});
}

void Detokenizer::spoil_run() {
  held_.resize(held_.size() - run_.held);
  searched_ = std::min(searched_, held_.size());
  for (; run_.bytes > 0; --run_.bytes) held_ += replacement_character;
  undecoded_.clear();
  run_ = {.spoilt = true};
}

void Detokenizer::end_run() {
  if (run_.bytes > 0 && !undecoded_.empty()) spoil_run();
  run_ = {};
}

std::string Detokenizer::release(bool at_end) {
  if (!held_.empty() && std::exchange(strips_space_, false) && held_[0] == ' ') {
    held_.erase(0, 1);
    run_.held = std::min(run_.held, held_.size());
  }
  // An open run is searched too, so that a stop string such as "\n" ends generation at once.
  size_t end = std::string::npos;
  for (const std::string& stop : stop_strings_) {
    end = std::min(end, held_.find(stop, searched_ - std::min(searched_, stop.size() - 1)));
  }
  stopped_ = end != std::string::npos;
  if (!stopped_ && !at_end) end = possible_stop_start();

  std::string text = held_.substr(0, end);
  held_.erase(0, end);
  searched_ = held_.size();
  return text;
}

size_t Detokenizer::possible_stop_start() const {
  const size_t settled = held_.size() - run_.held;
  std::string_view tail(held_.data(), settled);
  const auto could_follow = [&](const std::string& stop) { return stop.starts_with(tail); };
  while (!tail.empty() && std::ranges::none_of(stop_strings_, could_follow)) tail.remove_prefix(1);
  return settled - tail.size();
}

}  // namespace llmbench::engine
