#include "harness/monitor/pipe_gauges.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "harness/probe/clocks.h"
#include "harness/probe/pipes.h"
#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"

namespace llmbench::harness {
namespace {

// A process with more is leaking descriptors, which is measured anyway.
constexpr int most_pipes_per_process = 32;

bool is_pipe_for_writing(const std::string& path, std::string_view link) {
  struct stat access{};
  return (link.starts_with("pipe:") || link.starts_with('/')) &&
         lstat(path.c_str(), &access) == 0 && (access.st_mode & S_IWUSR) != 0 &&
         file_type(path) == S_IFIFO;
}

std::string list_readers(const std::vector<reports::PipeHolder>& holders) {
  constexpr size_t most_named = 3;
  std::set<int> pids;
  std::string list;
  for (const reports::PipeHolder& holder : holders) {
    if (!holder.reads || !pids.insert(holder.pid).second || pids.size() > most_named) continue;
    list += fmt::format("{}{} (pid {})", list.empty() ? "" : ", ", holder.name, holder.pid);
  }
  if (pids.size() > most_named) list += fmt::format(" and {} more", pids.size() - most_named);
  return list;
}

}  // namespace

void PipeGauges::survey(std::span<const pid_t> pids) {
  std::map<std::string, Writers> found = find_writers(pids);
  std::erase_if(pipes_, [&](const auto& entry) { return !found.contains(entry.first); });
  for (auto& [link, writers] : found) {
    const auto [at, is_new] = pipes_.try_emplace(link);
    Pipe& pipe = at->second;
    if (is_new) pipe.number = pipe_count_++;
    const auto level = pipe_level(writers.begin()->first, writers.begin()->second.fd);
    const auto bytes = static_cast<int64_t>(level ? level->level_bytes : 0);
    choose_writer(pipe, std::move(writers), bytes - pipe.surveyed_level);
    pipe.surveyed_level = bytes;
  }
  name_readers();
}

void PipeGauges::read(reports::ResourceLog& log) {
  for (auto& [link, pipe] : pipes_) {
    const pid_t pid = *pipe.series.pid;
    const int fd = *pipe.series.fd;
    const std::optional<PipeLevel> level = pipe_level(pid, fd);
    const int64_t time_ns = now_ns();
    if (!level || read_link(proc_path(pid, "fd", fd)) != link) continue;
    pipe.series.limit = static_cast<double>(level->capacity_bytes);
    log.add(pipe.number, pipe.series, {time_ns, static_cast<double>(level->level_bytes)});
  }
}

std::map<std::string, PipeGauges::Writers> PipeGauges::find_writers(std::span<const pid_t> pids) {
  std::map<std::string, Writers> found;
  for (const pid_t pid : pids) {
    std::optional<int64_t> written;
    int count = 0;
    for (const int fd : numbered_entries(proc_path(pid, "fd"))) {
      const std::string path = proc_path(pid, "fd", fd);
      const std::string link = read_link(path);
      if (!is_pipe_for_writing(path, link)) continue;
      if (!written) written = leading_number(value_of(read_proc(pid, "io"), "wchar:")).value_or(0);
      found[link].try_emplace(pid, Writer{fd, *written});
      if (++count == most_pipes_per_process) break;
    }
  }
  return found;
}

// The kernel does not say who wrote to a pipe, but it counts all that each process writes. The
// growth is put down to the one whose count rose by the nearest amount.
void PipeGauges::choose_writer(Pipe& pipe, Writers writers, int64_t new_growth) {
  // A write that falls within a survey shows in the level first, and in its writer's count next
  // time.
  const int64_t growth = new_growth + pipe.unexplained_bytes;
  Writer* nearest = nullptr;
  int64_t nearest_distance = 0;
  for (auto& [pid, writer] : writers) {
    const auto before = pipe.writers.find(pid);
    if (before == pipe.writers.end()) continue;
    writer.suspected_bytes = before->second.suspected_bytes;
    const int64_t written = writer.written_bytes - before->second.written_bytes;
    const int64_t distance = std::abs(written - growth);
    if (growth > 0 && 2 * written >= growth &&
        (nearest == nullptr || distance < nearest_distance)) {
      nearest = &writer;
      nearest_distance = distance;
    }
  }
  if (nearest != nullptr) nearest->suspected_bytes += growth;
  pipe.unexplained_bytes = nearest == nullptr ? std::max<int64_t>(new_growth, 0) : 0;
  pipe.writers = std::move(writers);
  const auto& [pid, writer] = *std::ranges::max_element(
      pipe.writers, {}, [](const auto& entry) { return entry.second.suspected_bytes; });
  if (std::string name = process_name(pid); !name.empty()) pipe.series.process = std::move(name);
  pipe.series.pid = pid;
  pipe.series.fd = writer.fd;
}

// This reads every descriptor on the machine, so it is done again only once a level has quadrupled.
void PipeGauges::name_readers() {
  std::set<std::string> links;
  for (auto& [link, pipe] : pipes_) {
    if (pipe.surveyed_level <= 4 * pipe.level_when_readers_were_sought + 128) continue;
    pipe.level_when_readers_were_sought = pipe.surveyed_level;
    links.insert(link);
  }
  for (const auto& [link, holders] : pipe_holders(links)) {
    pipes_.at(link).series.readers = list_readers(holders);
  }
}

}  // namespace llmbench::harness
