#include "reports/readers/traces.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "reports/model/wording.h"
#include "reports/readers/nccl_gaps.h"
#include "reports/readers/parts.h"
#include "reports/readers/process_groups.h"
#include "reports/readers/replays.h"
#include "reports/readers/trace_set.h"
#include "reports/trace/step_range.h"
#include "reports/trace/symbols.h"

namespace llmbench::reports {
namespace {

using trace::DefinitionId;
using trace::Record;

// Of each kind, since they may differ from rank to rank.
constexpr size_t most_notes = 12;

template <typename T>
int intern(std::map<T, int>& indexes, std::vector<T>& values, T value) {
  const auto [entry, is_new] = indexes.try_emplace(value, values.size());
  if (is_new) values.push_back(std::move(value));
  return entry->second;
}

// A grouped call returns at once. It is the group's end that does the work, and that blocks.
void mark_blocked_groups(std::vector<Call>& calls) {
  std::set<uint32_t> blocked;
  for (Call& call : std::views::reverse(calls)) {
    if (call.signature.op == trace::Op::group_end && call.progress == Progress::in_call)
      blocked.insert(call.group);
    const bool unlaunched = call.progress == Progress::returned && !call.failed();
    if (call.group != 0 && unlaunched && blocked.contains(call.group))
      call.progress = Progress::in_call;
  }
}

bool runs_on_device(const Call& call) {
  return call.seq > 0 && !trace::is_host_stream(call.stream);
}

// NCCL's proxy drops the events of work that starts and ends between two of its reads. A stream
// runs in order, so what precedes a finished collective of another group has finished too.
void mark_overtaken_calls(std::vector<Call>& calls) {
  std::map<std::pair<int, uint64_t>, uint32_t> last_groups;  // by communicator and stream
  for (Call& call : std::views::reverse(calls)) {
    if (!runs_on_device(call) || call.progress < Progress::enqueued) continue;
    const std::pair queue(call.communicator, call.stream);
    const auto last = last_groups.find(queue);
    if (last == last_groups.end()) {
      if (call.progress == Progress::finished && trace::is_collective(call.signature.op))
        last_groups.emplace(queue, call.group);
    } else if (call.group == 0 || call.group != last->second) {
      call.progress = Progress::finished;
    }
  }
}

// Why there are no device events, and how to get them.
std::string explain_no_events(const trace::Header& header) {
  if ((header.flags & trace::flag::device_events_off) != 0) {
    return "Device events are off. Turn them on with `--device-events on`, or `trace: "
           "{device_events: true}`.";
  }
  if ((header.flags & trace::flag::other_plugin) != 0) {
    return "NCCL takes one profiler plugin, and NCCL_PROFILER_PLUGIN names another. Unset it to "
           "have the tracer's.";
  }
  if (const int version = header.nccl_version; version >= 20900 && version < 22700) {
    return fmt::format("NCCL 2.{}.{} is too old to say. Use 2.27 or later.", version / 100 % 100,
                       version % 100);
  }
  return "NCCL did not load the tracer as its profiler plugin. That needs NCCL 2.27 or later, and "
         "NCCL_PROFILER_PLUGIN as llmbench sets it.";
}

class TraceImport {
 public:
  TraceImport(const TraceSet& traces, const TraceFolders& folders, uint64_t calls_per_rank,
              Evidence& evidence)
      : traces_(traces), folders_(folders), budget_(calls_per_rank), evidence_(evidence) {
    evidence.communicators.resize(traces.communicator_count());
  }

  void add(const TraceSet::Lane& lane) {
    const TraceOutline& outline = *lane.trace;
    evidence_.recorded_calls += outline.calls.at(lane.index);
    if (!lane.rank) return;
    const trace::Reader trace = open_trace(outline);
    const trace::Header& header = trace.header();
    Rank& rank = evidence_.ranks[*lane.rank];
    rank = {*lane.rank, outline.host, outline.pid, outline.parent_pid};
    assign_to_part(evidence_, folders_.part_holding(outline.path), rank);
    capture_ = folders_.capture_of(outline.path);
    add_memberships(lane, trace, rank);
    add_calls(lane, trace, rank);
    add_open_ranges(trace, rank);
    add_exceptions(trace, rank);

    judge_device_events(trace, rank);
    for (const std::string& gap : gaps_in_nccl(header, rank)) note(rank, gap);
    if ((header.flags & trace::flag::tables_full) != 0) {
      note(rank,
           "the trace's tables filled up, so later call sites and communicators are missing.");
    }
    if ((header.flags & trace::flag::disk_full) != 0) {
      note(rank, "the trace could not grow, so later calls are missing.");
    }
    if (const std::string failure = trace.hook_failure(); !failure.empty()) {
      note(rank, fmt::format("the PyTorch hook failed, so later calls are missing: {}.",
                             printable(failure)));
      evidence_.damaged = true;
    }
  }

  void finish() {
    complete_replays(evidence_, sighted_, timed_);
    std::set<int> with_more;
    for (size_t count = 0; const auto& [problem, ranks] : problems_) {
      if (++count > most_notes && ranks.size() < evidence_.ranks.size() / 2) {
        with_more.insert(ranks.begin(), ranks.end());
        continue;
      }
      const std::vector<int> sorted(ranks.begin(), ranks.end());
      evidence_.notes.push_back(fmt::format("{}: {}", capitalized(name_ranks(sorted)), problem));
    }
    if (with_more.empty()) return;
    evidence_.notes.push_back(
        fmt::format("There is more to say of {}. Analyze fewer traces at a time to see it.",
                    name_ranks(std::vector(with_more.begin(), with_more.end()))));
  }

 private:
  using SiteIndexes = std::map<DefinitionId, int>;

  void note(const Rank& rank, const std::string& problem) {
    problems_[problem].insert(rank.number);
  }

  void judge_device_events(const trace::Reader& trace, Rank& rank) {
    const trace::Header& header = trace.header();
    if ((header.flags & trace::flag::device_events) == 0) {
      const bool captures = std::ranges::any_of(
          trace.communicators(), [](const auto& entry) { return entry.second.replays_of != 0; });
      if (!captures && std::ranges::none_of(rank.calls, runs_on_device)) return;
      return note(rank, fmt::format("it is not known which calls finished{}, so a hang shows only "
                                    "where a rank has made fewer calls than its peers. {}",
                                    captures ? ", and replays of its CUDA graphs are not seen" : "",
                                    explain_no_events(header)));
    }
    sighted_.insert(rank.number);
    if ((header.flags & trace::flag::untrue_events) == 0) {
      timed_.insert(rank.number);
    } else {
      note(rank,
           "NCCL began to report calls as finished before they had run, so it is not known which "
           "later ones did. NCCL 2.27 to 2.30 do that after a send to self, as in an all-to-all, "
           "and when CUDA graphs are mixed with direct calls. From 2.29 they may also do after "
           "broadcasts, unless NCCL_ALLGATHERV_ENABLE=0 is set.");
    }
    if ((header.flags & trace::flag::polled_device) != 0) {
      for (Call& call : rank.calls) call.duration_ns = 0;  // too coarse to compare
    }
  }

  void add_memberships(const TraceSet::Lane& lane, const trace::Reader& trace, Rank& rank) {
    for (const auto& [id, definition] : trace.communicators()) {
      if (definition.lane != lane.index) continue;
      rank.collectives += definition.collectives;
      if (const int number = traces_.communicator_number(*lane.trace, id); number >= 0) {
        Communicator& communicator = evidence_.communicators[number];
        communicator.size = std::max(communicator.size, definition.size);
        if (definition.replays_of != 0)
          communicator.replays_of = traces_.communicator_number(*lane.trace, definition.replays_of);
        communicator.members[definition.rank] = {rank.number, definition.collectives,
                                                 definition.history};
      } else if (definition.collectives > 0) {
        note(rank, "a communicator's creation was not seen, so its calls were not compared.");
      }
    }
  }

  TraceMark::Lane mark_of(const TraceSet::Lane& lane) const {
    if (capture_ == nullptr) return {.calls = UINT64_MAX};
    const auto& marks = capture_->traces.at(lane.trace->path.filename()).lanes;
    return lane.index < marks.size() ? marks[lane.index] : TraceMark::Lane{};
  }

  void add_calls(const TraceSet::Lane& lane, const trace::Reader& trace, Rank& rank) {
    const uint64_t cut = mark_of(lane).calls;
    const uint64_t made = trace.header().lanes.at(lane.index).calls;
    const CallWindow window = choose_window(trace, lane.index, cut, budget_);
    rank.advancing = mark_of(lane).advancing;
    own_sites_.clear();
    shared_sites_ = &sites_by_digest_[lane.trace->sites_digest];
    first_own_site_ = lane.trace->definition_bytes / trace::definition_alignment;
    ranges_of_trace_.clear();
    std::map<DefinitionId, int> numbers;
    for (const auto& [id, definition] : trace.communicators())
      numbers[id] = traces_.communicator_number(*lane.trace, id);
    const auto visit = [&](const Record& record) {
      const auto number = numbers.find(record.communicator);
      const int communicator = number != numbers.end() ? number->second : -1;
      if (record.stamp <= window.last) {
        rank.has_lost_calls |= calls_.empty() && record.stamp > 1;
        calls_.push_back(make_call(trace, record, communicator));
      } else if (communicator >= 0 && trace::is_collective(record.op) && record.seq > 0) {
        const int local = trace.communicators().at(record.communicator).rank;
        auto& members = evidence_.communicators[communicator].members;
        if (const auto member = members.find(local); member != members.end()) {
          member->second = {rank.number, std::min(member->second.collectives, record.seq - 1)};
        }
      }
    };
    const uint64_t unreadable = trace.for_each_record(lane.index, visit, made - (window.first - 1));
    const size_t count = calls_.size();
    rank.calls = std::exchange(calls_, {});
    rank.calls.shrink_to_fit();
    calls_.reserve(count);  // the next rank is likely to have as many
    if (std::min(made, cut) > budget_) {
      note(rank, fmt::format("the job is large, so only {} of each trace's latest calls were read. "
                             "Counts and running hashes still cover the earlier ones. To read "
                             "more, analyze fewer traces at a time.",
                             with_commas(budget_)));
    }
    mark_blocked_groups(rank.calls);
    mark_overtaken_calls(rank.calls);
    if (cut > 0 && cut != UINT64_MAX && rank.calls.empty() && made > cut) {
      note(rank, "the job ran on, and overwrote the calls that this report is about.");
      evidence_.damaged = true;
    }
    if (unreadable > 1) {
      note(rank, "the trace is damaged or cut short, and some calls could not be read.");
      evidence_.damaged = true;
    }
  }

  // Threads belong to a process, so each of its ranks gets them all.
  void add_open_ranges(const trace::Reader& trace, Rank& rank) const {
    const auto ranges = capture_ != nullptr
                            ? capture_->traces.at(trace.path().filename()).open_ranges
                            : trace.open_ranges();
    for (const auto& [thread, name] : ranges) rank.open_ranges.push_back({thread, name});
  }

  void add_exceptions(const trace::Reader& trace, Rank& rank) const {
    for (const trace::ExceptionRecord& record : trace.exceptions()) {
      if (!happened(trace, record.raised)) continue;
      const Stack handler = trace.python_site(record.handler);
      rank.exceptions.push_back(
          {.type = trace::text_of(record.type),
           .message = trace::text_of(record.message),
           .stack = trace.python_site(record.site),
           .handler = handler.empty() ? std::nullopt : std::optional(handler[0]),
           .time_ns = trace.monotonic_ns(record.raised),
           .thread = record.thread});
    }
  }

  bool happened(const trace::Reader& trace, uint64_t ticks) const {
    return ticks != 0 && (capture_ == nullptr || trace.monotonic_ns(ticks) <= capture_->time_ns);
  }

  // Ending a hung job makes the calls that wait in it fail, and that is after the capture.
  uint8_t result_of(const trace::Reader& trace, const Record& record) const {
    const bool is_later = record.result == trace::result_raised && record.finished != 0 &&
                          !happened(trace, record.finished);
    return is_later ? trace::absent : record.result;
  }

  Progress progress_of(const trace::Reader& trace, const Record& record) const {
    if (!trace::moves_data(record.op))
      return happened(trace, record.finished) ? Progress::returned : Progress::in_call;
    const uint8_t result = result_of(trace, record);
    if (result == trace::result_raised) return Progress::returned;
    // A torch.distributed call may make several of NCCL's, and block between them.
    if (happened(trace, record.finished))
      return result == trace::absent ? Progress::in_call : Progress::finished;
    if (happened(trace, record.started)) return Progress::started;
    if (record.channels > 0) return Progress::enqueued;
    return result == trace::absent ? Progress::in_call : Progress::returned;
  }

  // The definitions of a step's range are kept apart, since they tell one step from the next.
  int index_of_range(std::string name) {
    if (name == trace::step_range) ranges_.erase(name);
    return intern(ranges_, evidence_.ranges, std::move(name));
  }

  Call make_call(const trace::Reader& trace, const Record& record, int communicator) {
    SiteIndexes& known = record.site < first_own_site_ ? *shared_sites_ : own_sites_;
    const auto [site, new_site] = known.try_emplace(record.site);
    if (new_site)
      site->second = intern(sites_, evidence_.sites, symbols_.stack(trace, record.site));
    const auto [range, new_range] = ranges_of_trace_.try_emplace(record.range);
    if (new_range) range->second = index_of_range(trace.name(record.range));
    const Progress progress = progress_of(trace, record);
    const uint8_t result = result_of(trace, record);
    const bool has_result = progress != Progress::in_call && result != trace::absent;
    const bool is_memory = record.op == trace::Op::mem_alloc || record.op == trace::Op::mem_free;
    const bool is_timed = progress == Progress::finished && record.started != 0;
    return {
        .signature = {trace::canonical(record.op), record.type, record.reduction, record.peer,
                      record.count},
        .seq = record.seq,
        .history = record.history,
        .stream = is_memory ? 0 : record.stream,
        .called_ns = trace.monotonic_ns(record.called),
        .duration_ns =
            is_timed ? trace.monotonic_ns(record.finished) - trace.monotonic_ns(record.started) : 0,
        .object = is_memory ? record.stream : 0,
        .communicator = communicator,
        .site = site->second,
        .range = range->second,
        .group = record.group,
        .thread = record.thread,
        .progress = progress,
        .result = has_result ? result : trace::result_success};
  }

  const TraceSet& traces_;
  const TraceFolders& folders_;
  uint64_t budget_;                   // of calls for each rank
  const Capture* capture_ = nullptr;  // of the lane that is being added
  Evidence& evidence_;
  trace::Symbols symbols_;
  std::map<Stack, int> sites_{{{}, 0}};
  std::map<std::string, int> ranges_{{"", 0}};
  // Most ranks define the same sites in the same order, so each is looked up once for all of them.
  std::map<uint64_t, SiteIndexes> sites_by_digest_;
  SiteIndexes* shared_sites_ = nullptr;
  size_t first_own_site_ = 0;  // the first id that the digest does not cover
  SiteIndexes own_sites_;
  std::vector<Call> calls_;
  std::map<DefinitionId, int> ranges_of_trace_;
  std::map<std::string, std::set<int>> problems_;
  std::set<int> sighted_;  // as for complete_replays
  std::set<int> timed_;
};

std::vector<std::string> explain_no_calls(const TraceSet& traces, const Evidence& evidence) {
  if (evidence.run && !evidence.run->manifest.traced) return {};
  std::set<std::string> failures;
  size_t importers = 0;
  for (const TraceOutline& trace : traces.traces()) {
    if (!trace.hook_failure.empty()) {
      failures.insert(fmt::format("The PyTorch hook failed: {}.", printable(trace.hook_failure)));
    } else if ((trace.flags & trace::flag::imported_torch) != 0) {
      ++importers;
    }
  }
  std::vector<std::string> reasons(failures.begin(), failures.end());
  reasons.resize(std::min(reasons.size(), most_notes));
  if (importers > 0) {
    reasons.push_back(fmt::format(
        "PyTorch was imported by {}, but none of them called init_process_group. Ranks that a "
        "launcher starts elsewhere, or with a PYTHONPATH of its own, are not seen.",
        importers == 1 ? "1 process" : with_commas(importers) + " processes"));
  } else if (reasons.empty()) {
    reasons.emplace_back(
        "No Python with the hook imported PyTorch. The program does not use it, or it replaces "
        "PYTHONPATH, or runs Python with -I, -E or -S.");
  }
  reasons.emplace_back(
      "No NCCL function was called through the tracer. The program calls none, links NCCL "
      "statically, or drops LD_PRELOAD on its way to the ranks.");
  return reasons;
}

}  // namespace

void read_traces(std::span<const std::filesystem::path> files, Evidence& evidence,
                 uint64_t call_budget, size_t ranks_read_whole) {
  const TraceFolders folders(evidence);
  const TraceSet traces(files, evidence.notes,
                        [&](const auto& file) { return folders.capture_of(file); });
  size_t captured = 0;
  for (int part = 0; part < evidence.part_count(); ++part) {
    if (const auto& capture = evidence.run_of(part).capture) captured += capture->traces.size();
  }
  if (traces.traces().size() < captured) {
    evidence.notes.push_back(fmt::format("{} of the run's {} cannot be found or read.",
                                         captured - traces.traces().size(),
                                         counted(captured, "trace")));
    evidence.damaged = true;
  }
  TraceImport import(traces, folders, calls_per_rank(traces, call_budget, ranks_read_whole),
                     evidence);
  for (const TraceSet::Lane& lane : traces.lanes()) import.add(lane);
  add_members_yet_to_join(traces, evidence);
  import.finish();
  drop_legal_differences(evidence);
  if (evidence.recorded_calls == 0 && evidence.why_no_calls.empty())
    evidence.why_no_calls = explain_no_calls(traces, evidence);
}

}  // namespace llmbench::reports
