#include "harness/run/divergence_watch.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "harness/monitor/background_thread.h"
#include "harness/monitor/pace.h"
#include "harness/probe/clocks.h"

namespace llmbench::harness {
namespace {

constexpr double shortest_period_s = 0.2;
constexpr double longest_period_s = 2;
constexpr double share_of_a_core = 0.02;
constexpr int64_t time_to_arrive_ns = 500'000'000;
// Each collective carries a hash of all before it, so any overlap between two ranks is enough.
constexpr uint64_t calls_compared = 256;

enum class Agreement { whole, some_differ, all_have_differed };

// The fewest and the most collectives that a communicator's ranks have made.
using Spread = std::pair<uint64_t, uint64_t>;

// What each rank has said about each call.
class Ballot {
 public:
  void add(const trace::Reader& trace) {
    const auto& communicators = trace.communicators();
    for (uint32_t lane = 0; lane < trace.header().lane_count; ++lane) {
      const auto vote = [&](const trace::Record& record) {
        const auto found = communicators.find(record.communicator);
        if (record.seq > 0 && found != communicators.end()) add(found->second, record);
      };
      trace.for_each_record(lane, vote, calls_compared);
    }
    // For a communicator whose last call a busier one has pushed out of view.
    for (const auto& [id, communicator] : communicators) {
      Spread& spread = spreads_.try_emplace(communicator.identity, UINT64_MAX, 0).first->second;
      spread = {std::min(spread.first, communicator.collectives),
                std::max(spread.second, communicator.collectives)};
      if (communicator.collectives > 0)
        cast({communicator.identity, latest, latest, communicator.collectives},
             communicator.history, communicator.size);
    }
  }

  const std::map<uint64_t, Spread>& spreads() const { return spreads_; }

  Agreement agreement() const {
    Agreement worst = Agreement::whole;
    for (const auto& [key, tally] : tallies_) {
      if (tally.split)
        worst = std::max(worst,
                         tally.absent > 0 ? Agreement::some_differ : Agreement::all_have_differed);
    }
    return worst;
  }

 private:
  // A communicator, a sender and a receiver or one of these in their place, and a seq.
  using Key = std::tuple<uint64_t, int, int, uint64_t>;
  static constexpr int everyone = -1;
  static constexpr int latest = -2;

  struct Tally {
    uint64_t value;
    int absent;
    bool split = false;
  };

  void add(const trace::CommunicatorDefinition& communicator, const trace::Record& record) {
    if (trace::is_collective(record.op))
      return cast({communicator.identity, everyone, everyone, record.seq}, record.history,
                  communicator.size);
    if (trace::is_host_stream(record.stream)) return;  // such a receive may offer room to spare
    const bool sends = record.op == trace::Op::send;
    cast({communicator.identity, sends ? communicator.rank : record.peer,
          sends ? record.peer : communicator.rank, record.seq},
         record.count * trace::type_bytes(record.type), 2);
  }

  void cast(const Key& key, uint64_t value, int voters) {
    if (std::get<0>(key) == 0) return;
    Tally& tally = tallies_.try_emplace(key, value, voters).first->second;
    tally.split |= tally.value != value;
    --tally.absent;
  }

  std::map<Key, Tally> tallies_;
  std::map<uint64_t, Spread> spreads_;  // by identity
};

// Changes whenever any rank makes a call.
uint64_t count_calls(const std::vector<std::filesystem::path>& files) {
  uint64_t calls = 0;
  for (const auto& file : files) {
    for (const trace::LaneHeader& lane : trace::peek_header(file).value_or(trace::Header{}).lanes)
      calls += lane.calls;
  }
  return calls;
}

Ballot take_ballot(const std::vector<std::filesystem::path>& files) {
  Ballot ballot;
  for (const auto& file : files) {
    // A job that is restarted may give its groups the identities of the last one's.
    const std::optional<trace::Header> header = trace::peek_header(file);
    if (header && !has_ended(*header)) ballot.add(trace::Reader(file));
  }
  return ballot;
}

// Since when each communicator's ranks have stood apart at the same counts.
using Lags = std::map<std::pair<uint64_t, Spread>, int64_t>;

Lags update_lags(const Lags& before, const Ballot& ballot) {
  Lags lags;
  for (const auto& [identity, spread] : ballot.spreads()) {
    if (identity == 0 || spread.first == spread.second) continue;
    const auto known = before.find({identity, spread});
    lags[{identity, spread}] = known != before.end() ? known->second : now_ns();
  }
  return lags;
}

}  // namespace

DivergenceWatch::DivergenceWatch(const Recording& recording, std::chrono::nanoseconds stall,
                                 double effort)
    : recording_(recording),
      stall_(stall),
      effort_(effort),
      thread_(start_background_thread([this] { run(); })) {}

DivergenceWatch::~DivergenceWatch() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stopped_.notify_one();
  thread_.join();
}

bool DivergenceWatch::suspects() const {
  return now_ns() >= std::max(due_ns_.load(), quiet_until_ns_);
}

void DivergenceWatch::dismiss() {
  due_ns_ = INT64_MAX;
  quiet_until_ns_ = now_ns() + next_quiet_ns_;
  next_quiet_ns_ = std::min<int64_t>(2 * next_quiet_ns_, 3'600'000'000'000);
}

void DivergenceWatch::run() {
  uint64_t calls_seen = 0;
  Lags lags;
  std::unique_lock lock(mutex_);
  auto next_period = [this, cpu_ns = thread_cpu_ns()]() mutable {
    const int64_t before_ns = std::exchange(cpu_ns, thread_cpu_ns());
    const double cost_s = static_cast<double>(cpu_ns - before_ns) / 1e9;
    return std::chrono::duration<double>(
        std::clamp(cost_s / (share_of_a_core * effort_), shortest_period_s, longest_period_s));
  };
  while (!stopped_.wait_for(lock, next_period(), [this] { return stopping_; })) {
    try {
      const std::vector<std::filesystem::path> files = recording_.live_traces();
      const uint64_t calls = count_calls(files);
      if (std::exchange(calls_seen, calls) == calls) continue;
      const Ballot ballot = take_ballot(files);
      lags = update_lags(lags, ballot);
      lagging_ = static_cast<int>(std::ranges::count_if(
          lags, [&](const auto& lag) { return now_ns() - lag.second >= stall_.count(); }));
      const Agreement agreement = ballot.agreement();
      if (agreement == Agreement::whole) continue;
      const int64_t wait_ns = agreement == Agreement::some_differ ? time_to_arrive_ns : 0;
      due_ns_ = std::min(due_ns_.load(), now_ns() + wait_ns);
    } catch (const std::exception&) {
      calls_seen = 0;  // a trace came or went; the next round will do
    }
  }
}

}  // namespace llmbench::harness
