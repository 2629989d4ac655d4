#include "reports/readers/parts.h"

#include <algorithm>
#include <csignal>
#include <fstream>
#include <map>
#include <tuple>
#include <utility>

#include "reports/model/json.h"
#include "reports/model/wording.h"
#include "reports/readers/join/tails.h"
#include "reports/readers/logs/lines/tail.h"
#include "reports/readers/resource_log.h"
#include "reports/readers/run_folder.h"
#include "reports/readers/snapshot_file.h"

namespace llmbench::reports {
namespace {

namespace fs = std::filesystem;

struct Folder {
  fs::path path;
  Run run;
  std::vector<std::string> notes;
};

// A rank's end brings a request to stop on other machines, and ending a hung job brings both.
int precedence_of(const Run& run) {
  constexpr std::array gravest_first{Ending::diverged, Ending::stalled, Ending::exited};
  if (run.under_load()) return -1;
  if (!run.capture) return gravest_first.size() + 1;
  return static_cast<int>(std::ranges::find(gravest_first, run.capture->ending) -
                          gravest_first.begin());
}

// Of copies of one folder, the one that was taken last stays.
std::vector<fs::path> without_copies(std::span<const fs::path> folders) {
  const auto length_of = [](const fs::path& folder) {
    std::error_code missing;
    const uintmax_t bytes = fs::file_size(folder / run_folder::events, missing);
    return missing ? 0 : bytes;
  };
  std::map<std::string, fs::path> by_manifest;
  for (const fs::path& folder : folders) {
    fs::path& kept = by_manifest[read_file(folder / run_folder::manifest)];
    if (kept.empty() || length_of(folder) > length_of(kept)) kept = folder;
  }
  std::vector<fs::path> originals;
  originals.reserve(by_manifest.size());
  for (const auto& [manifest, folder] : by_manifest) originals.push_back(folder);
  return originals;
}

auto key_of(const Folder& folder) {
  const Run& run = folder.run;
  return std::tuple(precedence_of(run), run.manifest.host, run.manifest.part,
                    run.manifest.started_at, run.root_pid);
}

void add_snapshot(Snapshot snapshot, int part, Evidence& evidence) {
  for (ProcessSnapshot& process : snapshot.processes) process.part = part;
  if (!evidence.snapshot) {
    evidence.snapshot = std::move(snapshot);
    return;
  }
  Snapshot& joined = *evidence.snapshot;
  std::ranges::move(snapshot.processes, std::back_inserter(joined.processes));
  for (std::string& gap : snapshot.missing) {
    if (std::ranges::count(joined.missing, gap) == 0) joined.missing.push_back(std::move(gap));
  }
}

// A tracer that cannot work says so as its process starts, and leaves no trace to say it in.
void add_tracer_complaint(const Folder& folder, Evidence& evidence) {
  constexpr std::string_view mark = "llmbench tracer: ";
  const fs::path log = folder.path / run_folder::server_log;
  if (std::error_code unreadable; !is_regular_file(log, unreadable)) return;
  std::string head(size_t{1} << 20, '\0');
  head.resize(std::ifstream(log, std::ios::binary).read(head.data(), std::ssize(head)).gcount());
  const size_t start = head.find(mark);
  if (start == std::string::npos) return;
  const std::string line = head.substr(start + mark.size(), 512);
  evidence.notes.push_back("The tracer said: " + printable(line.substr(0, line.find('\n'))) + ".");
  evidence.why_no_calls = {"The tracer could not work."};
}

void add_log_tail(const Folder& folder, bool is_one_of_several, Evidence& evidence) {
  if (evidence.log_tails.size() == join::most_tails_shown) return;
  LogTail tail{run_folder::server_log,
               read_tail(folder.path / run_folder::server_log, logs::tail_lines)};
  if (is_one_of_several) tail.file += " on " + folder.run.manifest.host;
  if (!tail.lines.empty()) evidence.log_tails.push_back(std::move(tail));
}

void add_part(Folder& folder, Evidence& evidence) {
  const bool has_snapshot = folder.run.capture && folder.run.capture->has_snapshot;
  evidence.damaged |= folder.run.damaged;
  Resources resources = read_resources(folder.path / run_folder::resources, folder.notes);
  if (auto snapshot = has_snapshot ? read_snapshot(folder.path / run_folder::snapshot, folder.notes)
                                   : std::nullopt)
    add_snapshot(std::move(*snapshot), evidence.part_count(), evidence);
  if (evidence.run) return evidence.other_parts.push_back({std::move(folder.run), resources});
  evidence.run = std::move(folder.run);
  evidence.resources = std::move(resources);
}

// Once the runs have become parts. A note that many of them have is given once.
void add_notes(std::span<const Folder> folders, Evidence& evidence) {
  constexpr size_t most_repeats = 3;
  std::map<std::string, size_t> repeats;
  for (const Folder& folder : folders) {
    for (const std::string& note : folder.notes) ++repeats[note];
  }
  for (int part = 0; part < std::ssize(folders); ++part) {
    for (const std::string& note : folders[part].notes) {
      size_t& count = repeats[note];
      if (count == 0) continue;
      std::string hosts = evidence.run_of(part).manifest.host;
      if (count > most_repeats) hosts += " and " + counted(std::exchange(count, 0) - 1, "other");
      evidence.notes.push_back(folders.size() > 1 ? hosts.insert(0, "On ").append(", ").append(note)
                                                  : note);
    }
  }
}

bool has_unseen_members(const Communicator& communicator) {
  return std::ssize(communicator.members) < communicator.size;
}

// A call on a communicator that has unseen members, which has come at least this far.
bool calls_the_unseen(const Evidence& evidence, Progress progress) {
  return std::ranges::any_of(evidence.ranks, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.calls, [&](const Call& call) {
      return call.seq > 0 && call.communicator >= 0 && call.progress >= progress &&
             has_unseen_members(evidence.communicators[call.communicator]);
    });
  });
}

// When one supervisor kills its ranks, those on other machines fail, or their launcher ends them.
bool may_follow_a_kill(const Evidence& evidence, const ProcessExit& exit, int part) {
  const bool crashed = exit.out_of_memory || (exit.signal && exit.signal != SIGKILL &&
                                              exit.signal != SIGTERM && exit.signal != SIGABRT);
  bool killed = false;
  for (int other = 0; other < evidence.part_count(); ++other)
    killed |= other != part && evidence.run_of(other).kill == Kill::for_another_fault;
  return killed && !crashed && evidence.run_of(part).kill != Kill::for_a_death;
}

bool follows_a_stall(const Run& run, const ProcessExit& exit) {
  return !run.under_load() && run.capture && run.capture->ending == Ending::stalled &&
         run.capture->time_ns < exit.time_ns;
}

}  // namespace

bool is_run_folder(const fs::path& path) {
  return fs::is_directory(path) && fs::exists(path / run_folder::manifest);
}

std::vector<fs::path> list_parts(const fs::path& folder) {
  std::vector<fs::path> parts{folder};
  std::error_code not_shared;
  for (const fs::path& part : fs::directory_iterator(folder / run_folder::parts, not_shared)) {
    if (is_run_folder(part)) parts.push_back(part);
  }
  return parts;
}

void read_parts(std::span<const fs::path> folders, const RunFilter& is_wanted, Evidence& evidence) {
  std::vector<Folder> read;
  for (const fs::path& path : without_copies(folders)) {
    Folder& folder = read.emplace_back(path);
    folder.run = read_run(path, folder.notes);
    if (is_wanted && !is_wanted(folder.run)) read.pop_back();
  }
  std::ranges::stable_sort(read, {}, key_of);
  if (read.size() > 1 && read[1].run.under_load())
    throw std::runtime_error("give one folder of `llmbench run` at a time");
  for (Folder& folder : read) {
    add_log_tail(folder, read.size() > 1, evidence);
    add_tracer_complaint(folder, evidence);
    add_part(folder, evidence);
  }
  add_notes(read, evidence);
}

TraceFolders::TraceFolders(const Evidence& evidence) : evidence_(evidence) {
  for (int part = 0; part < evidence.part_count(); ++part)
    parts_.emplace(evidence.run_of(part).trace_folder, part);
}

int TraceFolders::part_holding(const fs::path& trace) const {
  const auto part = parts_.find(trace.parent_path());
  return part != parts_.end() ? part->second : no_part;
}

const Capture* TraceFolders::capture_of(const fs::path& trace) const {
  const int part = part_holding(trace);
  if (part == no_part) return nullptr;
  const std::optional<Capture>& capture = evidence_.run_of(part).capture;
  return capture ? &*capture : nullptr;
}

void assign_to_part(const Evidence& evidence, int part, Rank& rank) {
  // A launcher may have sent the tracer on to another machine that shares the folder.
  const bool is_visible = part != no_part && evidence.run_of(part).manifest.host == rank.host;
  rank.part = is_visible ? part : no_part;
  if (!is_visible) return;
  const Run& run = evidence.run_of(part);
  const auto exit = std::ranges::find(run.exits, rank.pid, &ProcessExit::pid);
  if (exit == run.exits.end()) return;
  const bool is_later = follows_a_stall(run, *exit) || may_follow_a_kill(evidence, *exit, part);
  (is_later ? rank.later_exit : rank.exit) = *exit;
}

// An unseen rank was never started or traced, unless the launcher puts ranks elsewhere, or it did
// its share in forming a communicator.
bool lacks_a_machine(const Evidence& evidence) {
  if (!evidence.run || evidence.run->under_load() ||
      std::ranges::none_of(evidence.communicators, has_unseen_members))
    return false;
  std::optional<double> supervised;
  for (int part = 0; part < evidence.part_count(); ++part) {
    if (const auto share = evidence.run_of(part).share)
      supervised = supervised.value_or(0) + *share;
  }
  // The shares may add up though a part has lost its traces, or is of another job.
  if (evidence.part_count() > 1 &&
      (evidence.damaged || calls_the_unseen(evidence, Progress::finished)))
    return true;
  if (supervised) return *supervised < 1 - 1e-9;
  return !evidence.damaged && calls_the_unseen(evidence, Progress::in_call);
}

}  // namespace llmbench::reports
