#include "reports/diagnose/leaks.h"

#include <cmath>
#include <queue>
#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>

namespace llmbench::reports {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using trace::Op;

constexpr double kibibyte = 1024;
constexpr double mebibyte = 1 << 20;
constexpr int64_t millisecond = 1'000'000;
constexpr int seeds = 100;

// What a server's holdings may depend on.
struct Moment {
  double sent;
  double served;
  double in_flight;
  double most_in_flight;  // so far
  double progress;        // from 0 to 1
};
using Shape = std::function<double(const Moment&)>;

// An imaginary run of two ranks, whose pids are 100 and 101.
class Simulation {
 public:
  explicit Simulation(int seed) : random_(seed) {
    evidence.run.emplace().manifest.host = "host";
    for (const int rank : {0, 1}) evidence.ranks[rank] = {rank, "host", 100 + rank};
  }

  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  int one_of(const std::vector<int>& choices) { return choices[random_() % choices.size()]; }

  // With little `jitter`, the users' requests complete in bursts.
  Simulation& users(int count, int requests, double jitter = 0.5) {
    evidence.run->stages.push_back({{count}});
    std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> free_at;
    for (int user = 0; user < count; ++user) free_at.push(end_ns_ + user);
    for (int request = 0; request < requests; ++request, free_at.pop()) {
      const double latency = (2 + count) * 2 * millisecond * between(1 - jitter, 1 + jitter);
      free_at.push(add_request(free_at.top(), free_at.top() + std::llround(latency)) + 1000);
    }
    return *this;
  }

  // Poisson arrivals at `slots` servers. Above a `utilization` of 1 the queue keeps growing.
  Simulation& arrivals(int slots, double utilization, int requests) {
    evidence.run->stages.push_back({{.rate_per_s = 100}});
    std::vector<int64_t> free_at(slots);
    for (int64_t time = end_ns_; requests > 0; --requests) {
      time += std::llround(std::exponential_distribution(0.1)(random_) * millisecond);
      int64_t& slot = *std::ranges::min_element(free_at);
      const double work = 10 * millisecond * slots * utilization * between(0.5, 1.5);
      slot = add_request(time, std::max(slot, time) + std::llround(work));
    }
    return *this;
  }

  // Read before the load, after it, and about `samples` times in between.
  ResourceSeries& sample(Resource resource, std::optional<int> pid, const Shape& shape,
                         int samples = 100) {
    ResourceSeries& series = evidence.resources.series.emplace_back(resource, pid, "server");
    const double period = static_cast<double>(end_ns_ - start_ns) / samples;
    double most = 0;
    const auto read = [&](int64_t time) {
      Moment now{};
      for (const RequestRecord& request : evidence.run->requests) {
        now.sent += request.sent_ns <= time ? 1 : 0;
        now.served += request.ended_ns <= time ? 1 : 0;
      }
      now.in_flight = now.sent - now.served;
      now.most_in_flight = most = std::max(most, now.in_flight);
      now.progress = now.served / static_cast<double>(evidence.run->requests.size());
      const Reading reading{time, shape(now)};
      std::vector<Reading>& all = series.readings;
      if (all.size() > 1 && all.back().amount == reading.amount &&
          all.end()[-2].amount == reading.amount)
        all.pop_back();
      all.push_back(reading);
    };
    for (int64_t time = start_ns - 1; time < end_ns_;
         time += std::llround(period * between(0.7, 1.3)))
      read(time);
    read(end_ns_ + millisecond);
    return series;
  }

  // Each rank makes the calls that `make` gives for a request, as the request begins.
  void calls(const std::function<std::vector<Call>(int)>& make) {
    for (auto& [number, rank] : evidence.ranks) {
      for (const RequestRecord& request : evidence.run->requests) {
        for (Call call : make(static_cast<int>(request.id))) {
          call.called_ns = request.sent_ns + 1;
          rank.calls.push_back(call);
        }
      }
    }
  }

  Evidence evidence;

 private:
  static constexpr int64_t start_ns = 1000 * millisecond;

  int64_t add_request(int64_t sent_ns, int64_t ended_ns) {
    Run& run = *evidence.run;
    run.requests.push_back({.id = std::ssize(run.requests) + 1,
                            .stage = static_cast<int>(run.stages.size()) - 1,
                            .sent_ns = sent_ns,
                            .ended_ns = ended_ns});
    end_ns_ = std::max(end_ns_, ended_ns);
    return ended_ns;
  }

  std::mt19937 random_;
  int64_t end_ns_ = start_ns;
};

std::vector<std::string> summaries(const Evidence& evidence) {
  std::vector<std::string> found;
  for (const Finding& finding : find_leaks(evidence)) found.push_back(finding.summary);
  return found;
}

Finding only_leak(const Evidence& evidence) {
  const std::vector<Finding> findings = find_leaks(evidence);
  EXPECT_EQ(findings.size(), 1) << testing::PrintToString(summaries(evidence));
  return findings.empty() ? Finding{.leak = Leak{}} : findings[0];
}

void apply_any_load(Simulation& run) {
  const int requests = run.one_of({20, 60, 300, 1000});
  switch (run.one_of({0, 0, 1, 2, 3})) {
    case 0:
      run.users(run.one_of({1, 4, 16, 50, 100}), requests, run.between(0, 0.6));
      break;
    case 1:
      for (const int users : {1, 2, 4, 8, 16, 32}) run.users(users, std::max(20, requests / 3));
      break;
    case 2:
      run.arrivals(run.one_of({1, 8, 64}), run.between(0.3, 0.95), requests);
      break;
    default:
      run.arrivals(run.one_of({1, 8, 64}), run.between(1.1, 4), requests);
  }
}

TEST(Leaks, AreNotSeenInHealthyShapes) {
  for (int seed = 0; seed < 5 * seeds; ++seed) {
    Simulation run(seed);
    apply_any_load(run);
    const double pace = run.between(0.02, 1);
    const double tooth = run.between(0.01, 0.45);
    const std::array steps{run.between(0, 1), run.between(0, 1)};
    const int samples = run.one_of({10, 50, 200});
    double drift = 0;
    const std::map<std::string, Shape> shapes{
        {"warm-up", [&](auto now) { return 1 - std::exp(-now.progress / pace); }},
        {"square root", [&](auto now) { return std::sqrt(now.progress); }},
        {"logarithm", [&](auto now) { return std::log1p(now.served); }},
        {"plateau", [&](auto now) { return std::min(now.progress, 0.65 * pace); }},
        {"sawtooth", [&](auto now) { return std::fmod(now.progress, tooth) / tooth; }},
        {"steps", [&](auto now) { return (now.progress > steps[0]) + (now.progress > steps[1]); }},
        {"noise", [&](auto) { return run.between(0, 1); }},
        {"drift", [&](auto) { return (drift += run.between(-1, 1)) / 2000; }},
        {"in flight", [&](auto now) { return now.in_flight * run.between(0.5, 1); }},
        {"pool", [&](auto now) { return now.most_in_flight; }},
        {"slow pool",
         [&](auto now) { return drift += (now.most_in_flight - drift) * 10 / samples; }},
    };
    for (const auto& [name, shape] : shapes) {
      drift = 0;
      run.evidence.resources.series.clear();
      run.sample(
          Resource::rss, 100, [&](auto now) { return (500 + 100 * shape(now)) * mebibyte; },
          samples);
      EXPECT_THAT(summaries(run.evidence), IsEmpty()) << name << ", seed " << seed;
    }
  }
}

TEST(Leaks, AreFoundUnderWarmUpNoiseAndRequestsInFlight) {
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    Simulation run(seed);
    run.users(run.one_of({1, 4, 16}), run.one_of({300, 1000}), run.between(0, 0.6));
    const double rate = run.between(100, 2000) * kibibyte;
    run.sample(Resource::rss, 101, [&](auto now) {
      const double warm_up = 50 * mebibyte * (1 - std::exp(-now.progress * 25));
      return 200 * mebibyte + warm_up +
             rate * (now.served + now.in_flight * run.between(0, 1) + run.between(0, 5));
    });
    const Finding finding = only_leak(run.evidence);
    EXPECT_NEAR(finding.leak->per_request, rate, 0.15 * rate);
    EXPECT_EQ(finding.leak->exhausted_at_request, std::nullopt);
    EXPECT_THAT(finding.culprits, ElementsAre(1));
  }
}

TEST(Leaks, AreFoundAcrossRisingStagesAndSteadyArrivals) {
  int found_under_arrivals = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Shape leak = [](auto now) { return 10 + now.most_in_flight + now.served; };
    Simulation staged(seed);
    staged.users(1, 64).users(4, 64).users(16, 64).sample(Resource::fds, 100, leak);
    EXPECT_NEAR(only_leak(staged.evidence).leak->per_request, 1, 0.1) << seed;
    Simulation open(seed);
    open.arrivals(8, 0.5, 500).sample(Resource::fds, 100, leak);
    found_under_arrivals += static_cast<int>(find_leaks(open.evidence).size());
  }
  EXPECT_GE(found_under_arrivals, seeds * 95 / 100);
}

TEST(Leaks, AreNotSeenWhileConnectionsAreStillBeingAccepted) {
  Simulation run(1);
  run.users(24, 600);
  std::vector<RequestRecord>& requests = run.evidence.run->requests;
  for (size_t user = 4; user < 24; ++user) requests[user].ended_ns = requests[user * 24].ended_ns;
  run.sample(Resource::rss, 100, [](auto now) { return now.progress * 20 * mebibyte; });
  run.sample(Resource::threads, 100, [](auto now) { return std::floor(now.progress * 24); });
  EXPECT_THAT(summaries(run.evidence), IsEmpty());
}

TEST(Leaks, PredictTheRequestThatRunsOutAndComeSoonestFirst) {
  Simulation run(1);
  run.users(4, 300);
  for (const int pid : {100, 101}) {
    run.sample(Resource::rss, pid, [](auto now) { return (100 + now.served) * mebibyte; }).limit =
        2400 * mebibyte;
  }
  run.sample(Resource::fds, 7, [](auto now) { return 24 + 2 * now.served + now.in_flight; }).limit =
      1024;
  const std::vector<Finding> findings = find_leaks(run.evidence);
  ASSERT_THAT(summaries(run.evidence),
              ElementsAre("Process server (pid 7) leaks 2 descriptors per request.",
                          "Ranks 0 and 1 each leak 1.0 MiB of anonymous memory per request."));
  EXPECT_EQ(findings[0].leak->exhausted_at_request, 501);
  EXPECT_THAT(findings[0].culprits, IsEmpty());
  EXPECT_EQ(findings[1].leak->exhausted_at_request, 1301);  // the two share the room that is left
  EXPECT_THAT(findings[1].culprits, ElementsAre(0, 1));
}

TEST(Leaks, AreFoundAfterTheyHaveRunOut) {
  Simulation run(1);
  run.users(2, 1000);
  run.sample(
         Resource::fds, 100, [](auto now) { return std::min(256.0, 56 + now.served); }, 300)
      .limit = 256;
  EXPECT_NEAR(static_cast<double>(only_leak(run.evidence).leak->exhausted_at_request.value_or(0)),
              200, 5);
}

TEST(Leaks, OfKvBlocksAreToldFromABusyCache) {
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    Simulation run(seed);
    run.users(8, 300, run.between(0, 0.6));
    const auto busy = [&](const Moment& now) {
      return std::round(now.in_flight * run.between(2, 3));
    };
    run.sample(Resource::kv_blocks, {}, busy).limit = 24;
    EXPECT_THAT(summaries(run.evidence), IsEmpty());
    run.sample(Resource::kv_blocks, {}, [&](auto now) { return busy(now) + now.served; }).limit =
        2000;
    EXPECT_NEAR(static_cast<double>(only_leak(run.evidence).leak->exhausted_at_request.value_or(0)),
                2000, 200);
  }
}

TEST(Leaks, IgnoreTheTeardownAndAProcessThatEndedEarly) {
  Simulation run(1);
  run.users(4, 300);
  std::vector<Reading>& readings =
      run.sample(Resource::threads, 100, [](auto now) { return now.served; }).readings;
  run.evidence.run->capture = {Ending::completed, readings.back().time_ns + 1};
  readings.push_back({readings.back().time_ns + millisecond, 1});
  EXPECT_EQ(only_leak(run.evidence).leak->resource, Resource::threads);
  readings.resize(readings.size() / 2);
  EXPECT_THAT(summaries(run.evidence), IsEmpty());
}

TEST(Pipes, AreFullNearRequest897HoweverManyUsersThereAre) {
  for (int seed = 0; seed < 3 * seeds; ++seed) {
    SCOPED_TRACE(seed);
    Simulation run(seed);
    run.users(run.one_of({10, 50, 100}), 300, run.one_of({0, 1, 50}) / 100.0);
    const double logged_early = run.one_of({0, 1, 2}) / 2.0;
    ResourceSeries& pipe = run.sample(
        Resource::pipe, 100,
        [&](auto now) { return 72 * std::floor(now.served + logged_early * now.in_flight); },
        run.one_of({8, 25, 100}));
    pipe.limit = 65536;
    pipe.fd = 1;
    pipe.readers = "launch.py (pid 9)";
    const Finding finding = only_leak(run.evidence);
    EXPECT_NEAR(static_cast<double>(finding.leak->exhausted_at_request.value_or(0)), 897, 45);
    EXPECT_THAT(finding.summary, HasSubstr("per request to its standard output"));
    EXPECT_THAT(finding.evidence, Contains("It should be read by launch.py (pid 9)."));
  }
}

TEST(Pipes, AllowForAGreetingAndForABufferedWriter) {
  const auto full_at = [](const Shape& shape) {
    Simulation run(1);
    run.users(10, 300).sample(Resource::pipe, 100, shape).limit = 65536;
    return static_cast<double>(only_leak(run.evidence).leak->exhausted_at_request.value_or(0));
  };
  EXPECT_NEAR(full_at([](auto now) { return (now.sent > 0) * 7200 + 72 * now.served; }), 797, 10);
  EXPECT_NEAR(full_at([](auto now) { return std::floor(now.served / 113) * 113 * 72; }), 9 * 113,
              80);
}

TEST(Pipes, AreNoLeakIfDrainedOrSeldomWritten) {
  for (int seed = 0; seed < seeds; ++seed) {
    Simulation run(seed);
    run.users(run.one_of({1, 10, 100}), 300, run.between(0, 0.5));
    const double batch = run.between(2, 250);
    const double moment = run.between(0, 1);
    for (const Shape& shape : std::vector<Shape>{
             [&](auto now) { return 72 * std::floor(std::fmod(now.served, batch)); },
             [&](auto now) { return now.in_flight > 0 ? 72 * run.one_of({0, 0, 1, 5}) : 0; },
             [&](auto now) { return 72 * std::min(now.served, 100.0); },
             [&](auto now) { return now.progress > moment ? 5000 : 100; }}) {
      run.sample(Resource::pipe, 100, shape).limit = 65536;
    }
    EXPECT_THAT(summaries(run.evidence), IsEmpty()) << seed;
  }
}

TEST(Communicators, AreOneFindingWithTheirSiteAndConsequences) {
  Simulation run(1);
  run.evidence.sites.push_back({{"warm", "/app/model.py", 10}});
  run.evidence.sites.push_back({{"serve", "/app/server.py", 61}});
  run.users(4, 100).calls([](int id) {
    return std::vector<Call>{
        {.signature = {Op::comm_init_rank}, .communicator = 2 * id, .site = 2},
        {.signature = {Op::comm_init_rank}, .communicator = 2 * id + 1, .site = 1},
        {.signature = {Op::comm_abort}, .communicator = 2 * id + 1}};
  });
  run.sample(Resource::shm, {}, [](auto now) { return now.sent * mebibyte; }).limit =
      400 * mebibyte;
  run.sample(Resource::threads, 101, [](auto now) { return 3 * now.sent; });
  const Finding finding = only_leak(run.evidence);
  EXPECT_EQ(finding.summary, "Ranks 0 and 1 each leak 1 communicator per request.");
  EXPECT_EQ(finding.leak->site, run.evidence.sites[2]);
  EXPECT_EQ(finding.leak->exhausted_at_request, 401);
  EXPECT_THAT(finding.evidence, Contains("With it go 3 threads per request."));
}

TEST(Communicators, AreNotCountedForARankThatOptsOutOfASplit) {
  Simulation run(1);
  run.users(4, 100).calls([](int) { return std::vector<Call>{{.signature = {Op::comm_split}}}; });
  run.evidence.communicators.assign(100, {1, {{0, {.rank = 1}}}});
  EXPECT_THAT(only_leak(run.evidence).culprits, ElementsAre(1));
}

TEST(NcclMemory, IsMatchedByAddressEvenInATraceThatHasWrapped) {
  const auto evidence_with = [](uint64_t freed_of_ten) {
    Simulation run(1);
    run.users(2, 1000).calls([&](uint64_t id) {
      std::vector<Call> calls{
          {.signature = {.op = Op::mem_alloc, .count = 4096}, .object = 1000 + id}};
      if (id % 10 < freed_of_ten)
        calls.push_back({.signature = {Op::mem_free}, .object = 700 + id});
      return calls;
    });
    for (auto& [number, rank] : run.evidence.ranks) {
      rank.calls.erase(rank.calls.begin(), rank.calls.end() - 500);
      rank.has_lost_calls = true;
    }
    return run.evidence;
  };
  EXPECT_THAT(summaries(evidence_with(10)), IsEmpty());
  const Finding finding = only_leak(evidence_with(5));
  EXPECT_EQ(finding.leak->resource, Resource::gpu_memory);
  EXPECT_NEAR(finding.leak->per_request, 2048, 200);
}

// As PyTorch's does, it keeps every segment, and takes another for a tensor that fits in none.
TEST(Leaks, AreNotSeenInACachingAllocatorButAreBeneathOne) {
  for (int seed = 0; seed < 3 * seeds; ++seed) {
    SCOPED_TRACE(seed);
    Simulation run(seed);
    const int requests = run.one_of({60, 300, 1000});
    run.users(run.one_of({1, 4}), requests);
    const double scale = run.one_of({20, 200, 2000});
    std::vector<double> reserved{16'000};  // MiB, after each request
    for (double largest = 0; std::ssize(reserved) <= requests;) {
      const double tensor = 20 * std::ceil(run.between(0, scale) / 20);
      reserved.push_back(reserved.back() + (tensor > largest ? tensor : 0));
      largest = std::max(largest, tensor);
    }
    const auto held_with = [&](double leaked_mib) {
      run.evidence.resources.series.clear();
      const auto held = [&](Moment now) {
        return (reserved.at(std::lround(now.sent)) + 20 * std::ceil(leaked_mib * now.served / 20)) *
               mebibyte;
      };
      run.sample(Resource::gpu_memory, 101, held).gpu = 1;
      return summaries(run.evidence);
    };
    EXPECT_THAT(held_with(0), IsEmpty());
    if (scale == 20 && requests > 60) {
      EXPECT_THAT(held_with(8), ElementsAre(HasSubstr("Rank 1 (pid 101) on GPU 1 leaks")));
    }
  }
}

TEST(Leaks, OfNcclMemoryTakeTheirLimitFromTheGpu) {
  Simulation run(1);
  run.users(1, 200).calls([](uint64_t id) {
    return std::vector<Call>{{.signature = {.op = Op::mem_alloc, .count = 1 << 20}, .object = id}};
  });
  for (const int rank : {0, 1}) {
    ResourceSeries& series = run.sample(Resource::gpu_memory, 100 + rank,
                                        [](Moment now) { return 2 * mebibyte * now.sent; });
    series.gpu = rank;
    series.limit = 2000 * mebibyte;
  }
  const Finding finding = only_leak(run.evidence);
  EXPECT_THAT(finding.summary, HasSubstr("Ranks 0 and 1 each leak 1.0 MiB of NCCL memory"));
  EXPECT_NEAR(static_cast<double>(finding.leak->exhausted_at_request.value_or(0)), 1000, 20);
}

}  // namespace
}  // namespace llmbench::reports
