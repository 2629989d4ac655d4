#include "harness/scenario/setting.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include <fmt/core.h>

#include "harness/scenario/byte_size.h"
#include "harness/scenario/duration.h"
#include "harness/scenario/spelling.h"
#include "harness/scenario/yaml/scalars.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

std::string describe(const yaml::TreeNode& node) {
  if (node.is_scalar()) return yaml::excerpt(node.text);
  if (node.is_null()) return "nothing";
  return node.is_list() ? "a list" : "a map";
}

std::string_view number_text(const Setting& setting) {
  const auto text = yaml::trim(setting.node.text);
  if (yaml::is_number_with_comma(text)) {
    setting.fail(
        fmt::format("{} has a comma; write decimals with a point and no separators, and "
                    "a list in [ ]",
                    yaml::excerpt(text)));
  }
  return text;
}

std::optional<uint64_t> to_whole_number(std::string_view text) {
  if (const auto digits = yaml::to_decimal_integer(text)) {
    uint64_t value = 0;
    const auto result = std::from_chars(digits->data(), digits->data() + digits->size(), value);
    return result.ec == std::errc() ? std::optional(value) : std::nullopt;
  }
  constexpr double largest_exact = 0x1p53;
  const auto value = yaml::to_number(text);
  const bool whole = value && *value >= 0 && *value < largest_exact && *value == std::floor(*value);
  return whole ? std::optional(static_cast<uint64_t>(*value)) : std::nullopt;
}

}  // namespace

std::string Setting::verbatim() const {
  if (!node.is_scalar()) fail_expecting("text");
  if (node.text.find('\0') != std::string::npos) fail("a NUL character is not allowed");
  return node.text;
}

std::string Setting::text() const {
  std::string line(yaml::trim(verbatim()));
  if (line.empty() ||
      std::ranges::any_of(line, [](unsigned char byte) { return byte < ' ' && byte != '\t'; })) {
    fail_expecting("one line of text");
  }
  return line;
}

uint64_t Setting::whole_number(uint64_t min, uint64_t max) const {
  const auto written = number_text(*this);
  if (written.ends_with(".000")) {
    fail(fmt::format("the point in {} may mark decimals or thousands; write digits only",
                     yaml::excerpt(written)));
  }
  const auto value = to_whole_number(written);
  if (!value || *value < min || *value > max) {
    fail_expecting(fmt::format("a whole number from {} to {}", reports::with_commas(min),
                               reports::with_commas(max)));
  }
  return *value;
}

int Setting::positive_int(int max) const {
  return static_cast<int>(whole_number(1, max));
}

int64_t Setting::integer() const {
  const std::string digits = yaml::to_decimal_integer(number_text(*this)).value_or("");
  int64_t value = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc())
    fail_expecting("a whole number that fits in 64 bits with a sign");
  return value;
}

double Setting::number(double min, double max) const {
  const auto value = yaml::to_number(number_text(*this));
  if (value && *value >= min && *value <= max) return *value;
  fail_expecting(fmt::format("a number from {} to {}", min, max));
}

double Setting::share() const {
  std::string_view written = number_text(*this);
  const bool percent = written.ends_with('%');
  if (percent) written = yaml::trim(written.substr(0, written.size() - 1));
  const double value = yaml::to_number(written).value_or(-1) / (percent ? 100 : 1);
  if (value >= 0 && value <= 1) return value;
  fail_expecting("a share up to 100%, such as 2.5% or 0.025");
}

bool Setting::is_on() const {
  const std::optional<bool> on = node.is_scalar() ? to_switch(node.text) : std::nullopt;
  if (!on) fail_expecting("true or false");
  return *on;
}

Duration Setting::duration() const {
  const Duration value = pause();
  if (value < std::chrono::milliseconds(1)) fail_expecting("a duration of at least 1ms");
  return value;
}

Duration Setting::pause() const {
  if (!node.is_scalar()) fail_expecting("a duration such as 10s");
  try {
    return parse_duration(node.text);
  } catch (const std::invalid_argument& error) {
    fail(error.what());
  }
}

uint64_t Setting::byte_size() const {
  try {
    return parse_byte_size(node.text);
  } catch (const std::invalid_argument& expected) {
    fail_expecting(expected.what());
  }
}

std::string Setting::request_path() const {
  std::string line = text();
  if (!line.starts_with('/')) fail_expecting("a path that starts with /");
  if (std::ranges::any_of(line,
                          [](char byte) { return byte <= ' ' || byte > '~' || byte == '#'; })) {
    fail("percent-encode spaces, # and characters outside ASCII, as in %20");
  }
  return line;
}

std::string_view Setting::choice(std::initializer_list<std::string_view> choices) const {
  const auto word = yaml::trim(node.text);
  const auto* found = std::ranges::find(choices, word);
  if (found != choices.end()) return *found;
  const auto closest = closest_spelling(word, choices);
  fail(fmt::format("expected {}, found {}{}", list_alternatives(choices), describe(node),
                   closest ? fmt::format("; did you mean \"{}\"?", *closest) : ""));
}

std::vector<Setting> Setting::items() const {
  if (!node.is_list()) fail_expecting("a list");
  std::vector<Setting> settings;
  settings.reserve(node.items.size());
  for (const yaml::TreeNode& item : node.items) {
    settings.push_back({item, fmt::format("{}[{}]", path, settings.size())});
  }
  return settings;
}

std::vector<Setting> Setting::one_or_more() const {
  return node.is_list() ? items() : std::vector{*this};
}

void Setting::fail(std::string_view cause) const {
  node.origin.fail(path.empty() ? std::string(cause) : fmt::format("{}: {}", path, cause));
}

void Setting::fail_expecting(std::string_view expected) const {
  fail(fmt::format("expected {}, found {}", expected, describe(node)));
}

std::optional<bool> to_switch(std::string_view text) {
  const std::string word = yaml::to_lower(yaml::trim(text));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

}  // namespace llmbench::harness
