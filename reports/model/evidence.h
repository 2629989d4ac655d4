// All that is known about a job. Every reader fills this one model, and every rule reads it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reports/model/kernels.h"
#include "reports/model/postmortem.h"
#include "reports/model/resources.h"
#include "reports/model/run.h"
#include "reports/model/snapshot.h"
#include "reports/model/stack.h"
#include "reports/trace/ops.h"

namespace llmbench::reports {

// The arguments on which the ranks of a collective must agree.
struct Signature {
  trace::Op op{};
  uint8_t type = trace::absent;
  uint8_t reduction = trace::absent;
  int peer = -1;  // the root or peer, as a rank of the communicator
  uint64_t count = 0;

  uint64_t bytes() const { return count * trace::type_bytes(type); }
  auto operator<=>(const Signature&) const = default;
};

enum class Progress : uint8_t {
  in_call,   // the host has not returned from it
  returned,  // and nothing is known of the device
  enqueued,
  started,
  finished,
};

struct Call {
  Signature signature;
  uint64_t seq = 0;      // as in trace::Record
  uint64_t history = 0;  // likewise; zero if the source keeps none
  uint64_t stream = 0;
  int64_t called_ns = 0;    // on the rank's own clock
  int64_t duration_ns = 0;  // from started to finished, if both are known
  uint64_t object = 0;      // the address that MemAlloc gave or MemFree took
  int communicator = -1;    // index into Evidence::communicators
  int site = 0;             // index into Evidence::sites
  int range = 0;            // index into Evidence::ranges
  uint32_t group = 0;
  uint32_t thread = 0;
  Progress progress = Progress::returned;
  uint8_t result = trace::result_success;
  Origin origin;

  bool failed() const {
    return result != trace::result_success && result != trace::result_in_progress;
  }
};

// A Python exception. It is swallowed if the program caught it and went on.
struct RaisedException {
  std::string type;
  std::string message;
  Stack stack;                   // from where it was raised
  std::optional<Frame> handler;  // empty if nothing caught it, and it ended its thread
  int64_t time_ns = 0;           // on the rank's own clock
  uint32_t thread = 0;
  bool is_consequence = false;  // by its own words, of a lost peer or a timeout
  Origin origin;
};

// The innermost NVTX range that a thread was in.
struct OpenRange {
  uint32_t thread = 0;
  std::string name;
};

constexpr int no_part = -1;

struct Rank {
  int number = 0;  // global
  std::string host;
  int pid = 0;
  int parent_pid = 0;
  uint64_t collectives = 0;                 // over all its communicators, and all its life
  std::vector<Call> calls;                  // those still in the trace, oldest first
  std::vector<RaisedException> exceptions;  // the last few before the capture, oldest first
  std::vector<OpenRange> open_ranges;       // at the capture
  bool has_lost_calls = false;
  bool advancing = false;  // at the capture, so it is slow at worst
  std::optional<ProcessExit> exit;
  // In place of `exit`, an end that came after a stall, or that llmbench may have caused.
  std::optional<ProcessExit> later_exit;
  int part = 0;  // of the supervisor that could see its process, or no_part

  // These matter only in a postmortem. A rank that llmbench traced has none of the origins, unless
  // logs were given beside its trace.
  Sight sight = Sight::calls;
  Origin last_heard;  // what shows that it lived, the later the better
  Origin exit_origin;
  Origin timeout_origin;            // where it says that it gave up waiting, if it does
  bool outlived_a_timeout = false;  // another rank's, and reported none of its own
};

struct Member {
  int rank = 0;  // global
  uint64_t collectives = 0;
  uint64_t history = 0;  // after the last of them
  Origin origin;         // of that count, if no call gives it
};

struct Communicator {
  int size = 0;
  std::map<int, Member> members;  // by rank in the communicator; only those that left evidence
  // If not -1, these are the calls that CUDA graphs replay on that communicator. They are numbered
  // apart, since ranks learn of a replay before or after the direct calls that follow it.
  int replays_of = -1;

  std::string name;         // if its program has one: "process group 3"
  std::vector<int> roster;  // global ranks by rank in it, if a file lists them all
  bool is_open = false;     // it may have more members than `size`, who are not known
  bool is_numbered = true;  // otherwise `seq` orders its calls, and is not the program's count
};

// What one of a job's supervisors recorded. Times cannot be compared across parts.
struct Part {
  Run run;
  Resources resources;
};

struct LogTail {
  std::string file;  // for people
  std::vector<std::string> lines;
};

struct Evidence {
  std::map<int, Rank> ranks;  // by number
  std::vector<Communicator> communicators;
  std::vector<Stack> sites{Stack{}};               // equal stacks share an index; 0 is unknown
  std::vector<std::string> ranges{std::string{}};  // likewise, but for steps in turn
  uint64_t recorded_calls = 0;                     // also of processes that never became a rank
  std::vector<std::string> why_no_calls;           // sentences, for when none was recorded
  // `run` and `resources` are part 0: the one that made the load, or saw the gravest ending.
  std::optional<Run> run;
  std::optional<Snapshot> snapshot;  // with the processes of every part
  Resources resources;
  std::vector<Part> other_parts;   // 1 and up
  bool is_partial = false;         // some ranks run where no part can see them
  bool hides_replays = false;      // some rank captured a CUDA graph whose replays cannot be seen
  std::vector<std::string> notes;  // what could not be read or seen
  bool damaged = false;            // enough was lost that finding nothing proves nothing

  int part_count() const { return run ? 1 + static_cast<int>(other_parts.size()) : 0; }
  const Run& run_of(int part) const { return part > 0 ? other_parts.at(part - 1).run : *run; }
  const Resources& resources_of(int part) const {
    return part > 0 ? other_parts.at(part - 1).resources : resources;
  }

  std::vector<ProcessKernels> kernels;  // of each process that uses CUDA, rank or not

  std::optional<Postmortem> postmortem;
  std::vector<SkippedFile> skipped;
  std::vector<LogTail> log_tails;  // to be shown, not judged

  bool ended_by(Ending ending) const {
    return run && run->capture && run->capture->ending == ending;
  }
  bool stalled() const {
    return run ? ended_by(Ending::stalled) : postmortem && postmortem->stalled;
  }
  bool under_load() const { return run && run->under_load(); }
};

}  // namespace llmbench::reports
