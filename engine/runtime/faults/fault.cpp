#include "engine/runtime/faults/fault.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/format.h>

namespace llmbench::engine {
namespace {

using Names = std::vector<std::string_view>;

struct Syntax {
  std::string_view name;
  int least_ranks;
  Names keys;
};

// In the order of Fault::Kind.
std::vector<Syntax> syntax_of_kinds() {
  return {{"skip_call", 2, {"rank", "request", "call"}},
          {"wrong_op", 2, {"rank", "request", "call"}},
          {"wrong_size", 2, {"rank", "request", "call"}},
          {"wrong_dtype", 2, {"rank", "request", "call"}},
          {"wrong_root", 2, {"rank", "request"}},
          {"wrong_reduce_op", 2, {"rank", "request", "call"}},
          {"crash", 1, {"rank", "request", "call"}},
          {"stuck_rank", 1, {"rank", "request", "call", "in"}},
          {"slow_rank", 1, {"rank", "request", "delay"}},
          {"penalty_hang", 1, {"rank", "request", "batch"}},
          {"divergent_sampling", 2, {"rank", "request"}},
          {"leak_memory", 1, {"rank", "request", "bytes"}},
          {"leak_communicators", 1, {"request"}},
          {"leak_kv", 1, {"request"}},
          {"read_stdin", 2, {"rank", "request"}}};
}

// In the order of Fault::Wait.
constexpr std::array<std::string_view, 5> wait_names{"sleep", "lock", "socket", "spin", "stop"};

struct Unit {
  std::string_view suffix;
  int64_t size;
};

constexpr std::array<Unit, 1> no_unit{{{"", 1}}};
constexpr std::array<Unit, 3> byte_units{{{"", 1}, {"KiB", 1 << 10}, {"MiB", 1 << 20}}};
constexpr std::array<Unit, 3> time_units{{{"us", 1}, {"ms", 1'000}, {"s", 1'000'000}}};

// Removes and returns the text up to `separator`, without surrounding spaces.
std::string_view take_until(std::string_view& text, char separator) {
  const size_t end = std::min(text.find(separator), text.size());
  std::string_view head = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  while (head.starts_with(' ')) head.remove_prefix(1);
  while (head.ends_with(' ')) head.remove_suffix(1);
  return head;
}

int64_t quantity(std::string_view text, std::span<const Unit> units, int64_t least, int64_t most,
                 const std::string& complaint) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const auto unit = std::ranges::find(units, std::string_view(end, text.end()), &Unit::suffix);
  if (error != std::errc() || unit == units.end() || value < least || value > most / unit->size) {
    throw std::invalid_argument(complaint);
  }
  return value * unit->size;
}

void set(Fault& fault, std::string_view key, std::string_view value, int ranks) {
  const auto number = [&](int64_t least, int64_t most) {
    return quantity(value, no_unit, least, most,
                    fmt::format("{} must be a whole number from {} to {}", key, least, most));
  };
  if (key == "rank") {
    fault.rank = static_cast<int>(number(0, ranks - 1));
  } else if (key == "request") {
    fault.request = number(1, 1'000'000'000);
  } else if (key == "call") {
    fault.call = number(1, 1'000'000);
  } else if (key == "batch") {
    fault.batch = number(1, 1'000'000);
  } else if (key == "bytes") {
    fault.bytes = quantity(value, byte_units, 1, int64_t{1} << 30,
                           "bytes must be a whole number, such as 4096 or 256KiB, up to 1024MiB");
  } else if (key == "delay") {
    fault.delay = std::chrono::microseconds(
        quantity(value, time_units, 1, 3'600'000'000,
                 "delay must be a whole number of us, ms or s, such as 20ms, up to 3600s"));
  } else if (const auto* wait = std::ranges::find(wait_names, value); wait != wait_names.end()) {
    fault.in = static_cast<Fault::Wait>(wait - wait_names.begin());
  } else {
    throw std::invalid_argument(fmt::format("in must be one of {}", fmt::join(wait_names, ", ")));
  }
}

Fault parse_spec(std::string_view spec, int ranks) {
  const std::vector<Syntax> kinds = syntax_of_kinds();
  const auto syntax = std::ranges::find(kinds, take_until(spec, ':'), &Syntax::name);
  if (syntax == kinds.end()) {
    Names names(kinds.size());
    std::ranges::transform(kinds, names.begin(), &Syntax::name);
    throw std::invalid_argument(fmt::format("the kind must be one of {}", fmt::join(names, ", ")));
  }
  if (ranks < syntax->least_ranks) {
    throw std::invalid_argument("ranks can disagree only if there are two or more; raise tp");
  }
  const auto takes = [&](std::string_view key) {
    return std::ranges::count(syntax->keys, key) > 0;
  };

  Fault fault{static_cast<Fault::Kind>(syntax - kinds.begin())};
  if (takes("rank") && fault.kind != Fault::Kind::read_stdin) fault.rank = std::min(1, ranks - 1);
  while (!spec.empty()) {
    std::string_view setting = take_until(spec, ',');
    const std::string_view key = take_until(setting, '=');
    if (!takes(key)) {
      throw std::invalid_argument(fmt::format("unknown setting '{}'; {} takes {}", key,
                                              syntax->name, fmt::join(syntax->keys, ", ")));
    }
    set(fault, key, take_until(setting, ','), ranks);
  }
  return fault;
}

}  // namespace

Fault Fault::parse(std::string_view spec, int ranks) {
  try {
    return parse_spec(spec, ranks);
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error(fmt::format("fault '{}': {}", spec, error.what()));
  }
}

}  // namespace llmbench::engine
