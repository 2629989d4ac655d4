#include <map>

#include <fmt/core.h>

#include "reports/model/wording.h"
#include "reports/render/perfetto/drawing.h"
#include "reports/trace/step_range.h"

namespace llmbench::reports::perfetto {
namespace {

constexpr size_t most_lanes_of_calls = 8;

// Empty if the call is over, or nothing says that it is not.
std::string_view state_of(const Call& call) {
  if (call.failed()) return "";
  if (call.progress == Progress::in_call) return "not returned";
  if (call.progress == Progress::enqueued) return "enqueued";
  return call.progress == Progress::started ? "not finished" : "";
}

std::string_view category_of(trace::Op op) {
  if (trace::is_collective(op)) return "collective";
  return trace::is_p2p(op) ? "transfer" : "call";
}

std::string name_process(const DrawnRank& drawn, const Finding* cause) {
  const Rank& rank = *drawn.rank;
  std::string name = fmt::format("rank {}", rank.number);
  if (cause != nullptr && std::ranges::binary_search(cause->culprits, rank.number))
    name += " (CULPRIT)";
  if (drawn.clock == Clock::aligned) name += " (clock shifted)";
  if (drawn.clock == Clock::apart) name += " (own clock)";
  return rank.host.empty() ? name : name + " on " + rank.host;
}

// Calls of one thread in a row that were made in one range.
struct Stretch {
  int range = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

class RankDrawing {
 public:
  RankDrawing(const Evidence& evidence, const DrawnRank& drawn, const Finding* cause,
              EventWriter& writer)
      : evidence_(evidence),
        drawn_(drawn),
        cause_(cause),
        writer_(writer),
        process_(writer.add_process(name_process(drawn, cause))),
        events_(writer, process_, "events", 1) {
    if (const auto ns = last_sight_of(evidence, *drawn.rank)) last_sight_ns_ = drawn.place(*ns);
  }

  void draw_events() {
    const Rank& rank = *drawn_.rank;
    if (const Call* call = drawn_.at_fault) {
      mark("finding", std::string(name_of(cause_->kind)), drawn_.place(call->called_ns),
           Arguments().add("call", describe_call(call->signature)));
    }
    for (const RaisedException& exception : rank.exceptions) {
      const int64_t time_ns = drawn_.place(exception.time_ns);
      if (exception.time_ns == 0 || time_ns < drawn_.place(drawn_.calls[0]->called_ns)) continue;
      const Frame* site = own_frame(exception.stack);
      mark("exception", exception.type, time_ns,
           Arguments()
               .add("message", exception.message)
               .add("source", site != nullptr ? describe_frame(*site) : "")
               .add("caught in", exception.handler ? describe_frame(*exception.handler) : ""));
    }
    if (!last_sight_ns_) return;
    if (rank.exit && rank.exit->time_ns > 0)
      mark("exit", describe_exit(*rank.exit), *last_sight_ns_, Arguments().add("pid", rank.pid));
    for (const OpenRange& range : rank.open_ranges) {
      mark("range", "still in " + range.name, *last_sight_ns_,
           Arguments().add("thread", range.thread));
    }
  }

  void draw_ranges() {
    for (const auto& [thread, stretches] : stretches_by_thread()) {
      if (std::ranges::all_of(stretches, [](const Stretch& one) { return one.range == 0; }))
        continue;
      const Track track = writer_.add_track(process_, fmt::format("NVTX, thread {}", thread));
      int step = 0;  // the range of the one that is under way
      for (auto at = stretches.begin(); at != stretches.end(); ++at) {
        if (at->range == 0) step = 0;
        if (at->range == 0 || at->range == step) continue;
        if (is_a_step(*at)) step = at->range;
        writer_.add(track, {"range", evidence_.ranges.at(at->range), at->start_ns,
                            is_a_step(*at) ? end_of_step({at, stretches.end()}) : at->end_ns});
      }
    }
  }

  void draw_calls() {
    Lanes lanes(writer_, process_, "calls", most_lanes_of_calls);
    for (const Call* call : drawn_.calls) {
      Slice slice{category_of(call->signature.op), name_call(*call), drawn_.place(call->called_ns),
                  end_of(*call), arguments_of(*call)};
      const auto lane = slice.end_ns != slice.start_ns ? lanes.take(slice) : std::nullopt;
      if (!lane) slice.end_ns = slice.start_ns;
      writer_.add(lane ? *lane : lanes.first(), slice);
    }
  }

 private:
  void mark(std::string_view category, std::string name, int64_t ns, const Arguments& arguments) {
    writer_.add(events_.first(), {category, std::move(name), ns, ns, arguments});
  }

  // A call was outstanding for at least as long as it ran.
  std::optional<int64_t> end_of(const Call& call) const {
    const int64_t start_ns = drawn_.place(call.called_ns);
    if (state_of(call).empty()) return start_ns + std::max<int64_t>(bounded(call.duration_ns), 0);
    if (!last_sight_ns_) return std::nullopt;
    return std::max(start_ns, *last_sight_ns_);
  }

  static std::string name_call(const Call& call) {
    const std::string_view name = trace::op_name(call.signature.op);
    const std::string_view state = call.failed() ? "FAILED" : state_of(call);
    return state.empty() ? std::string(name) : fmt::format("{} ({})", name, state);
  }

  Arguments arguments_of(const Call& call) const {
    const Signature& made = call.signature;
    Arguments arguments;
    if (call.communicator >= 0) {
      const Communicator& communicator = evidence_.communicators.at(call.communicator);
      if (call.seq > 0 && communicator.is_numbered)
        arguments.add("seq", static_cast<int64_t>(call.seq));
      arguments.add("communicator", call.communicator).add("group", communicator.name);
    }
    arguments.add("size", describe_arguments(made));
    if (trace::moves_data(made.op) && made.type != trace::absent && made.count > 0)
      arguments.add("bytes", static_cast<int64_t>(made.bytes()));
    if (const Frame* site = call_site(evidence_.sites.at(call.site), made.op))
      arguments.add("source", describe_frame(*site));
    if (call.duration_ns > 0) arguments.add("ran_ns", call.duration_ns);
    if (call.failed()) arguments.add("result", trace::result_name(call.result));
    if (&call == drawn_.at_fault) arguments.add("finding", name_of(cause_->kind));
    return arguments;
  }

  // A thread has left a range by the time that it calls from another.
  std::map<uint32_t, std::vector<Stretch>> stretches_by_thread() const {
    std::map<uint32_t, std::vector<Stretch>> threads;
    for (const Call* call : drawn_.calls) {
      std::vector<Stretch>& stretches = threads[call->thread];
      const int64_t start_ns = drawn_.place(call->called_ns);
      if (stretches.empty() || stretches.back().range != call->range) {
        if (!stretches.empty())
          stretches.back().end_ns = std::min(stretches.back().end_ns, start_ns);
        stretches.push_back({call->range, start_ns, start_ns});
      }
      stretches.back().end_ns = std::max(stretches.back().end_ns, end_of(*call).value_or(start_ns));
    }
    return threads;
  }

  bool is_a_step(const Stretch& stretch) const {
    return evidence_.ranges.at(stretch.range) == trace::step_range;
  }

  // A step holds the ranges that follow its first call, up to the next step or a call in none.
  int64_t end_of_step(std::span<const Stretch> rest) const {
    const auto after = std::ranges::find_if(rest, [&](const Stretch& one) {
      return one.range == 0 || (is_a_step(one) && one.range != rest[0].range);
    });
    return (after - 1)->end_ns;
  }

  const Evidence& evidence_;
  const DrawnRank& drawn_;
  const Finding* cause_;
  EventWriter& writer_;
  int process_;
  Lanes events_;
  std::optional<int64_t> last_sight_ns_;
};

}  // namespace

void draw_rank(const Evidence& evidence, const DrawnRank& drawn, const Finding* cause,
               EventWriter& writer) {
  RankDrawing drawing(evidence, drawn, cause, writer);
  drawing.draw_events();
  drawing.draw_ranges();
  drawing.draw_calls();
}

}  // namespace llmbench::reports::perfetto
