#include "harness/load/data/fields.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "harness/load/data/errors.h"

namespace llmbench::harness::data {
namespace {

struct Names {
  Field field;
  std::vector<std::string_view> names;  // simplified, and by rank
};

const std::vector<Names>& known_names() {
  static const std::vector<Names> table = {
      {Field::text, {"prompt", "textinput", "text", "texts", "prompts", "question", "query"}},
      {Field::prompt_tokens,
       {"prompttokens", "inputtokens", "inputlength", "requesttokens", "contexttokens", "inputlen",
        "promptlen", "promptlength", "numprefilltokens", "isl"}},
      {Field::output_tokens,
       {"outputtokens", "outputlength", "responsetokens", "generatedtokens", "completiontokens",
        "outputlen", "outputtokenscount", "numdecodetokens", "osl", "maxcompletiontokens",
        "maxtokens", "maxnewtokens", "maxoutputtokens"}},
      {Field::reply, {"response", "completion", "answer", "reply"}},
      {Field::system, {"system", "systemprompt"}},
      {Field::session, {"sessionid", "conversationid", "session"}},
      {Field::time,
       {"timestamp", "arrivaltime", "arrival", "arrivedat", "starttime", "time", "datetime",
        "offset"}},
      {Field::delay, {"delay", "thinktime"}},
      {Field::block_ids, {"hashids"}},
      {Field::messages, {"messages", "conversations", "conversation"}},
      {Field::turns, {"turns"}},
      {Field::request, {"payload", "body"}},
      {Field::media, {"image", "images", "audio", "audios", "video", "videos"}}};
  return table;
}

std::optional<int64_t> unit_named(std::string_view name) {
  constexpr std::pair<std::string_view, int64_t> units[] = {{"min", 60 * second_ns},
                                                            {"minutes", 60 * second_ns},
                                                            {"s", second_ns},
                                                            {"sec", second_ns},
                                                            {"secs", second_ns},
                                                            {"seconds", second_ns},
                                                            {"ms", millisecond_ns},
                                                            {"msec", millisecond_ns},
                                                            {"millis", millisecond_ns},
                                                            {"milliseconds", millisecond_ns},
                                                            {"us", 1000},
                                                            {"microseconds", 1000},
                                                            {"ns", 1},
                                                            {"nanoseconds", 1},
                                                            {"utc", 0}};
  for (const auto& [unit, unit_ns] : units) {
    if (name == unit) return unit_ns;
  }
  return std::nullopt;
}

// The unit in which `time` falls between the years 2001 and 2096, or zero.
int64_t unix_unit_ns(long double time) {
  for (int64_t unit_ns = second_ns; unit_ns > 0; unit_ns /= 1000) {
    if (time * unit_ns >= 1e18L && time * unit_ns < 4e18L) return unit_ns;
  }
  return 0;
}

[[noreturn]] void reject(const Column& column, std::string_view value, std::string_view expected) {
  throw BadRow(
      fmt::format("{} is {}, but must be {}", excerpt(column.name), excerpt(value), expected));
}

// The bound keeps the difference of any two within 64 bits.
int64_t to_ns(const Column& column, std::string_view value, long double time_ns) {
  if (std::abs(time_ns) > 4e18L) reject(column, value, "within 126 years; is its unit right?");
  return std::llround(time_ns);
}

// As in "[1, 2, 3]" or "1 2 3". Python's hashes may be negative.
std::vector<uint64_t> read_block_ids(const Column& column, std::string_view value) {
  constexpr std::string_view punctuation = "[], ;\"";
  std::vector<uint64_t> ids;
  for (size_t at = 0; (at = value.find_first_not_of(punctuation, at)) != std::string_view::npos;) {
    std::string_view word = value.substr(at, value.find_first_of(punctuation, at) - at);
    at += word.size();
    const bool negative = word.starts_with('-');
    if (negative) word.remove_prefix(1);
    if (word.ends_with(".0")) word.remove_suffix(2);
    uint64_t id = 0;
    const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), id);
    if (error != std::errc() || stop != word.data() + word.size()) {
      reject(column, value, "a list of whole numbers");
    }
    ids.push_back(negative ? -id : id);
  }
  return ids;
}

}  // namespace

std::string simplified(std::string_view name) {
  std::string letters;
  for (; !name.empty(); name.remove_prefix(1)) {
    const auto byte = static_cast<unsigned char>(name[0]);
    if (name.starts_with("\u00B5") || name.starts_with("\u03BC")) letters += 'u';  // micro
    if (byte < 0x80 && std::isalnum(byte) != 0) letters += static_cast<char>(std::tolower(byte));
  }
  return letters;
}

std::optional<Column> find_column(std::string_view name) {
  const std::string key = simplified(name);
  for (const auto& [field, names] : known_names()) {
    for (int rank = 0; rank < std::ssize(names); ++rank) {
      if (!key.starts_with(names[rank])) continue;
      Column column{std::string(trim(name)), field, rank};
      const std::string_view suffix = std::string_view(key).substr(names[rank].size());
      if (suffix.empty()) return column;
      if (field != Field::time && field != Field::delay) continue;
      if (const auto unit_ns = unit_named(suffix)) {
        column.unit_ns = *unit_ns;
        return column;
      }
    }
  }
  return std::nullopt;
}

void FieldReader::read(const Column& column, std::string_view value, Row& row) {
  const std::string_view bare = trim(value);
  if (column.field == Field::text) row.text = bare.empty() ? bare : value;
  if (bare.empty()) return;
  switch (column.field) {
    case Field::prompt_tokens:
      row.prompt_tokens = read_tokens(column, bare);
      break;
    case Field::output_tokens:
      row.output_tokens = read_tokens(column, bare);
      break;
    case Field::reply:
      row.reply = value;
      break;
    case Field::system:
      row.system = value;
      break;
    case Field::session:
      row.session = bare;
      break;
    case Field::time:
      row.time_ns = read_time(column, bare);
      break;
    case Field::delay:
      row.delay_ns = read_delay(column, bare);
      break;
    case Field::block_ids:
      row.block_ids = read_block_ids(column, bare);
      break;
    case Field::media:
      throw BadRow(excerpt(column.name) + " cannot be sent: prompts are text only");
    case Field::messages:
    case Field::turns:
      reject(column, bare, "a list");
    case Field::text:
    case Field::request:
      break;
  }
}

int FieldReader::read_tokens(const Column& column, std::string_view value) {
  const auto tokens = numbers_.read(value, NumberReader::Kind::count);
  if (!tokens || *tokens < 0 || *tokens > max_tokens || *tokens != std::floor(*tokens)) {
    reject(column, value, "a whole number of tokens, up to 10,000,000");
  }
  return static_cast<int>(*tokens);
}

int64_t FieldReader::read_time(const Column& column, std::string_view value) {
  const std::optional<int64_t> date_ns = read_date_time(value);
  const auto number = date_ns ? std::nullopt : numbers_.read(value, NumberReader::Kind::measure);
  if (!date_ns && !number) reject(column, value, "a number, or like 2024-05-10 13:00:00.25");
  if (!has_dates_) has_dates_ = date_ns.has_value();
  if (*has_dates_ != date_ns.has_value()) {
    reject(column, value,
           *has_dates_ ? "a date, like those before" : "a number, like those before");
  }
  if (date_ns) return *date_ns;

  if (!unix_unit_ns_) unix_unit_ns_ = unix_unit_ns(*number);
  const bool is_unix_time = column.unit_ns == 0 && *unix_unit_ns_ != 0;
  return to_ns(column, value, *number * (is_unix_time ? *unix_unit_ns_ : unit_of(column)));
}

int64_t FieldReader::read_delay(const Column& column, std::string_view value) {
  const auto number = numbers_.read(value, NumberReader::Kind::measure);
  if (!number || *number < 0) reject(column, value, "a number, zero or more");
  return to_ns(column, value, *number * unit_of(column));
}

int64_t FieldReader::unit_of(const Column& column) {
  if (column.unit_ns != 0) return column.unit_ns;
  if (column.usual_unit_ns != 0) return column.usual_unit_ns;
  if (!assumption_) {
    assumption_ =
        fmt::format("{} names no unit and was read as seconds; end the name in _s or _ms.",
                    excerpt(column.name));
  }
  return second_ns;
}

}  // namespace llmbench::harness::data
