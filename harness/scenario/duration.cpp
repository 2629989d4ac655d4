#include "harness/scenario/duration.h"

#include <array>
#include <stdexcept>
#include <utility>

#include <fmt/core.h>

#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest = 365 * 24h;

constexpr std::array<std::pair<std::string_view, Duration>, 13> units{{
    {"", 1s},
    {"ms", 1ms},
    {"s", 1s},
    {"sec", 1s},
    {"second", 1s},
    {"seconds", 1s},
    {"m", 1min},
    {"min", 1min},
    {"minute", 1min},
    {"minutes", 1min},
    {"h", 1h},
    {"hour", 1h},
    {"hours", 1h},
}};

}  // namespace

Duration parse_duration(std::string_view text) {
  text = yaml::trim(text);
  const auto refusal = [&](std::string_view reason) {
    return std::invalid_argument(
        fmt::format("{} is not a duration: {}", yaml::excerpt(text), reason));
  };

  const size_t unit_start = text.find_last_of("0123456789.") + 1;
  const auto amount_text = text.substr(0, unit_start);
  if (yaml::is_number_with_comma(amount_text)) throw refusal("use a decimal point, not a comma");
  const auto amount = yaml::to_number(amount_text);
  for (auto [name, unit] : units) {
    if (!amount || name != yaml::trim(text.substr(unit_start))) continue;
    if (*amount < 0) throw refusal("it is negative");
    const auto exact = *amount * unit;
    if (!(exact.count() <= static_cast<double>(longest.count()))) {
      throw refusal("it is longer than a year");
    }
    return std::chrono::round<Duration>(exact);
  }
  throw refusal("write a number and one of ms, s, m or h, as in 500ms or 1.5m");
}

}  // namespace llmbench::harness
