// What the recognisers of launchers and platforms share.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "reports/readers/logs/recogniser.h"

namespace llmbench::reports::logs::launchers {

void add_deepspeed(Recognisers& all);
void add_mpi(Recognisers& all);
void add_shells(Recognisers& all);
void add_srun(Recognisers& all);
void add_torchrun(Recognisers& all);

void add_accounting(Recognisers& all);
void add_kernel(Recognisers& all);
void add_kubernetes(Recognisers& all);

// Entries that a recogniser keeps, of launchers or of their children.
constexpr size_t most_remembered = 1 << 14;

// The entry of `key`. A full table starts anew.
template <typename Key, typename Value>
Value& remember(std::map<Key, Value>& table, const Key& key) {
  if (table.size() >= most_remembered && !table.contains(key)) table.clear();
  return table[key];
}

// From "15", "SIGTERM", "Signals.SIGTERM" or "Terminated".
std::optional<int> signal_named(std::string_view name);
// "signal 15 (SIGTERM)"
std::string describe_signal(int signal);

// By Python's custom, -N is signal N.
Ended from_return_code(int code);
// By a shell's, 128 + N is.
Ended from_shell_status(int status);
// Of a signal that is sent to stop a process, and not raised by its own fault.
bool was_stopped(const Ended& ended);

// `format` is strptime's. A zone in it is taken off, which gives UTC.
std::optional<int64_t> parse_time(std::string_view text, const char* format);

// As Line::about, with only the `words` of the line that are fit to be quoted.
Fact quoting(const Line& line, std::string_view words, Identity subject, Fact::Content content);

}  // namespace llmbench::reports::logs::launchers
