#include "harness/load/workload.h"

#include <algorithm>
#include <cmath>

#include "engine/text/common_words.h"

namespace llmbench::harness {
namespace {

// The standard fixes what its engines produce but not its distributions, so none of those is used.
std::mt19937_64 seeded(uint64_t seed, int64_t stream) {
  return std::mt19937_64(seed * 0x9e3779b97f4a7c15 + stream);
}

int draw(LengthRange range, std::mt19937_64& random) {
  return range.min + static_cast<int>(random() % (range.max - range.min + 1));
}

}  // namespace

Prompt make_prompt(const Workload& workload, int64_t request) {
  std::mt19937_64 random = seeded(workload.seed, request);
  const auto words = engine::common_words();
  Prompt prompt{.output_tokens = draw(workload.output_tokens, random)};
  for (int remaining = draw(workload.prompt_tokens, random); remaining > 0; --remaining) {
    prompt.text.append(" ").append(words[random() % words.size()]);
  }
  return prompt;
}

int64_t count_words(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  int64_t words = 0;
  for (size_t at = 0; (at = text.find_first_not_of(blanks, at)) != std::string_view::npos;
       ++words) {
    at = text.find_first_of(blanks, at);
  }
  return text.empty() ? 0 : std::max<int64_t>(words, 1);
}

ArrivalSchedule::ArrivalSchedule(OpenLoop load, uint64_t seed, int stage)
    : load_(load), random_(seeded(seed, -1 - stage)) {}

int64_t ArrivalSchedule::next_ns() {
  const int64_t due_ns = std::llround(std::min(elapsed_s_, 1e9) * 1e9);
  const double uniform = static_cast<double>(random_() >> 11) * 0x1p-53;
  elapsed_s_ += (load_.arrival == Arrival::poisson ? -std::log1p(-uniform) : 1) / load_.rate_per_s;
  return due_ns;
}

}  // namespace llmbench::harness
