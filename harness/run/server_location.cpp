#include "harness/run/server_location.h"

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iomanip>
#include <set>
#include <stdexcept>

#include <fmt/core.h>

#include "harness/load/net/tcp_channel.h"
#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"
#include "harness/probe/snapshot.h"
#include "harness/probe/sockets.h"
#include "harness/run/found_traces.h"
#include "harness/run/recording.h"
#include "harness/scenario/url.h"
#include "reports/model/wording.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
using Pids = std::vector<pid_t>;

[[noreturn]] void refuse(std::string_view key, const std::string& cause) {
  throw std::runtime_error(fmt::format("server.{}: {}", key, reports::printable(cause)));
}

// Unlike /proc, getpgid also knows the processes that are hidden from us.
bool is_hidden(pid_t pid) {
  return !may_inspect(pid) || (!process_status(pid) && getpgid(pid) >= 0);
}

void require_sight_of(pid_t pid, std::string_view key, const std::string& source) {
  if (is_hidden(pid)) {
    refuse(key, fmt::format("process {}{} is not ours to see; run llmbench as the server's user, "
                            "or as root",
                            pid, source));
  }
  if (!is_alive(pid)) {
    refuse(key, fmt::format("there is no process with pid {}{}. If the server runs in a "
                            "container, run llmbench there",
                            pid, source));
  }
}

bool descends_from(pid_t pid, pid_t ancestor) {
  while (pid > 1 && pid != ancestor) pid = parent_of(pid);
  return pid == ancestor;
}

// A pid may have gone to another process since an earlier start, so each must still map its trace.
Pids writers_in(const fs::path& folder, bool only_ranks) {
  Pids pids;
  for (const fs::path& file : trace::list_traces(folder)) {
    const std::optional<trace::Header> header = trace::peek_header(file);
    if (!header || !is_visible(*header) || has_ended(*header)) continue;
    const auto has_calls = [](const trace::LaneHeader& lane) { return lane.progress > 0; };
    if (only_ranks && std::ranges::none_of(lanes_of(*header), has_calls)) continue;
    if (std::ranges::count(traces_mapped_by(header->pid), file.filename(), &fs::path::filename) > 0)
      pids.push_back(header->pid);
  }
  return pids;
}

std::optional<fs::path> given_folder_in_use(const RunningServer& server) {
  if (!server.traces) return std::nullopt;
  for (const fs::path& folder : {*server.traces / reports::run_folder::traces, *server.traces}) {
    if (!writers_in(folder, false).empty()) return folder;
  }
  return std::nullopt;
}

// The variable is for a server that has yet to make its first trace.
std::optional<fs::path> folder_used_by(const Pids& pids) {
  for (const pid_t pid : pids) {
    for (const fs::path& file : traces_mapped_by(pid)) {
      if (trace::peek_header(file)) return file.parent_path();
    }
  }
  for (const pid_t pid : pids) {
    const std::string folder = environment_variable(pid, "LLMBENCH_TRACE_DIR").value_or("");
    if (!folder.empty()) return fs::path(read_link(proc_path(pid, "cwd"))) / folder;
  }
  return std::nullopt;
}

// Those that belong to this machine, which are the ones that a socket can be bound to.
std::set<std::string> own_addresses_of(const std::string& host) {
  std::vector<Address> found;
  try {
    found = resolve(host, "0");
  } catch (const std::runtime_error&) {
    return {};
  }
  std::set<std::string> addresses;
  for (const Address& entry : found) {
    const sockaddr* address = entry.get();
    const OwnedFd probe(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    std::array<char, NI_MAXHOST> text{};
    if (bind(probe.get(), address, entry.size) == 0 &&
        getnameinfo(address, entry.size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0)
      addresses.emplace(text.data());
  }
  return addresses;
}

// The process that listens there or, of several, one that is no other's child.
std::optional<pid_t> owner_of(const Url& url) {
  std::set<std::string> addresses = own_addresses_of(url.host);
  if (addresses.empty()) return std::nullopt;
  addresses.insert({"0.0.0.0", "::"});
  std::set<std::string> listeners;
  for (const auto& [link, info] : read_sockets(getpid())) {
    if (info.listens && info.local.port == leading_number<int>(url.port) &&
        addresses.contains(info.local.host))
      listeners.insert(link);
  }
  if (listeners.empty()) return std::nullopt;
  std::optional<pid_t> owner;
  for (const pid_t pid : numbered_entries("/proc")) {
    const auto listens = [&](int fd) {
      return listeners.contains(read_link(proc_path(pid, "fd", fd)));
    };
    if ((!owner || descends_from(*owner, pid)) &&
        std::ranges::any_of(numbered_entries(proc_path(pid, "fd")), listens))
      owner = pid;
  }
  return owner;
}

// The port may belong to a proxy, so where traces show the ranks it counts only if it is theirs.
std::optional<pid_t> find_without_pid(const RunningServer& server) {
  const std::optional<pid_t> owner = owner_of(parse_url(server.url));
  const std::optional<fs::path> folder = given_folder_in_use(server);
  if (!folder) return owner;
  Pids writers = writers_in(*folder, true);
  if (writers.empty()) writers = writers_in(*folder, false);
  const auto is_the_owners = [&](pid_t pid) { return descends_from(pid, *owner); };
  if (writers.empty() || (owner && std::ranges::any_of(writers, is_the_owners))) return owner;
  return std::ranges::min(writers);
}

[[noreturn]] void refuse_traces(const fs::path& given) {
  if (!fs::is_directory(given)) refuse("traces", given.string() + " is not a folder");
  for (const fs::path& folder : {given / reports::run_folder::traces, given}) {
    for (const fs::path& file : trace::list_traces(folder)) {
      const std::optional<trace::Header> header = trace::peek_header(file);
      if (header && is_visible(*header) && is_hidden(header->pid))
        require_sight_of(header->pid, "traces", ", which wrote " + file.string() + ",");
    }
  }
  refuse("traces",
         fmt::format("no running process writes a trace in {}. Start the server under `llmbench "
                     "trace` or with the variables of `llmbench env`, and run llmbench on its "
                     "machine, in its container",
                     given.string()));
}

ServerLocation locate_around(pid_t member, const RunningServer& server) {
  ServerLocation location{.root = member, .processes = job_of(member)};
  // What started both the server and llmbench, as a test's runner does, is no launcher.
  if (const pid_t launcher = location.processes.empty() ? member : location.processes.front();
      !is_hidden(launcher) && !descends_from(getpid(), launcher)) {
    location.root = launcher;
  } else {
    location.processes = descendants_of(member);
    std::erase(location.processes, getpid());
  }
  // A supervisor may keep the rings elsewhere than in the folder that it was given.
  location.traces = given_folder_in_use(server);
  if (!location.traces) location.traces = folder_used_by(location.processes);
  if (server.traces && (!location.traces || !fs::is_directory(*server.traces)))
    refuse_traces(*server.traces);
  if (location.traces) location.ranks = writers_in(*location.traces, true);
  for (const pid_t rank : location.ranks) {
    if (std::ranges::count(location.processes, rank) == 0) location.processes.push_back(rank);
  }
  return location;
}

}  // namespace

std::optional<pid_t> stranger_at(const std::string& url, const ServerLocation& location) {
  const std::optional<pid_t> owner = owner_of(parse_url(url));
  return owner && std::ranges::count(location.processes, *owner) == 0 ? owner : std::nullopt;
}

std::optional<pid_t> pid_in_file(const RunningServer& server) {
  const auto* file = std::get_if<fs::path>(&server.pid);
  std::error_code unreadable;
  if (file == nullptr || !fs::is_regular_file(*file, unreadable)) return std::nullopt;
  std::string word;
  std::ifstream(*file) >> std::setw(16) >> word;
  const std::optional<pid_t> pid = leading_number<pid_t>(word);
  return pid > 0 && word.find_first_not_of("0123456789") == std::string::npos ? pid : std::nullopt;
}

ServerLocation locate_server(const RunningServer& server) {
  if (const auto* number = std::get_if<int>(&server.pid)) {
    require_sight_of(*number, "pid", "");
    return locate_around(*number, server);
  }
  if (const auto* file = std::get_if<fs::path>(&server.pid)) {
    if (access(file->c_str(), R_OK) != 0) {
      refuse("pid", fmt::format("cannot read {}: {}", file->string(),
                                std::generic_category().message(errno)));
    }
    const std::optional<pid_t> pid = pid_in_file(server);
    if (!pid) refuse("pid", file->string() + " does not hold a pid");
    require_sight_of(*pid, "pid", fmt::format(" (from {})", file->string()));
    return locate_around(*pid, server);
  }
  const std::optional<pid_t> member = find_without_pid(server);
  if (!member) refuse_traces(*server.traces);
  return locate_around(*member, server);
}

ServerLocation locate_restarted_server(const RunningServer& server) {
  const std::optional<pid_t> written = pid_in_file(server);
  const auto member = written && is_alive(*written) ? std::nullopt : find_without_pid(server);
  return member ? locate_around(*member, server) : locate_server(server);
}

}  // namespace llmbench::harness
