#include "reports/readers/logs/messages/launchers.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>

#include <fmt/format.h>

#include "reports/readers/logs/pattern.h"

namespace llmbench::reports::logs {
namespace launchers {
namespace {

constexpr int last_named_signal = 31;
constexpr int last_signal = 64;
constexpr int shell_signal_base = 128;

}  // namespace

std::optional<int> signal_named(std::string_view name) {
  if (int number = 0; store(name, number))
    return number > 0 && number <= last_signal ? std::optional(number) : std::nullopt;
  for (const std::string_view prefix : {"Signals.", "SIG"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  for (int signal = 1; signal <= last_named_signal; ++signal) {
    if (name == sigabbrev_np(signal) || name == sigdescr_np(signal)) return signal;
  }
  return std::nullopt;
}

std::string describe_signal(int signal) {
  const char* name = sigabbrev_np(signal);
  return name ? fmt::format("signal {} (SIG{})", signal, name) : fmt::format("signal {}", signal);
}

Ended from_return_code(int code) {
  if (code < 0 && code >= -last_signal) return {.signal = -code};
  return {.code = code};
}

Ended from_shell_status(int status) {
  if (status > shell_signal_base && status <= shell_signal_base + last_named_signal)
    return {.signal = status - shell_signal_base};
  return {.code = status};
}

bool was_stopped(const Ended& ended) {
  constexpr std::array signals{SIGTERM, SIGKILL, SIGINT, SIGHUP};
  return !ended.out_of_memory && std::ranges::count(signals, ended.signal.value_or(0)) > 0;
}

std::optional<int64_t> parse_time(std::string_view text, const char* format) {
  std::tm fields{};
  if (!strptime(std::string(text).c_str(), format, &fields)) return std::nullopt;
  const int64_t zone_s = fields.tm_gmtoff;
  const int64_t time_s = timegm(&fields) - zone_s;
  return time_s > 0 ? std::optional(time_s) : std::nullopt;
}

Fact quoting(const Line& line, std::string_view words, Identity subject, Fact::Content content) {
  return {std::move(subject), std::move(content), line.number, shortened(trimmed(words)),
          line.time_s};
}

}  // namespace launchers

void add_launchers(Recognisers& all) {
  launchers::add_torchrun(all);
  launchers::add_deepspeed(all);
  launchers::add_mpi(all);
  launchers::add_srun(all);
  launchers::add_shells(all);
}

}  // namespace llmbench::reports::logs
