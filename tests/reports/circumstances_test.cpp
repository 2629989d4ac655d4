// What a report adds to its verdict: the request that set a hang off, stragglers and blind spots.
#include "tests/reports/stuck_jobs.h"

namespace llmbench::test {
namespace {

using namespace reports;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Waves of requests, the last of which hangs.
struct Wave {
  int users;
  int parameter_set;
  int prompt_words = 10;
};
Finding after_waves(const std::vector<Wave>& waves, bool steady = true) {
  JobBuilder job(1);
  reports::Run& run = job.supervise("run", Ending::stalled);
  run.manifest.parameter_sets = {{{"temperature", "0.8"}},
                                 {{"temperature", "0.8"}, {"presence_penalty", "1"}}};
  run.stages = {{{.concurrency = 1, .steady = steady}}};
  for (const Wave& wave : waves) {
    const Outcome outcome = &wave == &waves.back() ? Outcome::hung : Outcome::completed;
    for (int user = 0; user < wave.users; ++user) {
      run.requests.push_back({.id = std::ssize(run.requests) + 1,
                              .parameter_set = wave.parameter_set,
                              .outcome = outcome,
                              .sent_ns = job.now_ns,
                              .ended_ns = job.now_ns + second,
                              .prompt_words = wave.prompt_words});
    }
    job.now_ns += second;
  }
  return job.finding();
}

TEST(Trigger, IsNotTheUsersThatARampAddedAfterTheHang) {
  EXPECT_TRUE(after_waves({{1, 0}, {4, 0}}).trigger);
  EXPECT_FALSE(after_waves({{1, 0}, {4, 0}}, false).trigger);
}

TEST(HostStall, QuotesAServerThatOnlyFails) {
  JobBuilder job(1);
  reports::Run& run = job.supervise("run", Ending::stalled);
  run.stages.resize(1);
  run.requests.resize(
      2, {.outcome = Outcome::failed, .sent_ns = run.capture->time_ns, .error = "HTTP 401"});
  EXPECT_THAT(job.finding().evidence,
              testing::Contains(HasSubstr("2 requests failed, the last with: HTTP 401")));
}

TEST(Trigger, IsWhatNoSuccessfulRequestHad) {
  const Parameters penalty{{"presence_penalty", "1"}};
  const Trigger novel = *after_waves({{4, 0}, {1, 1}}).trigger;
  EXPECT_EQ(novel.parameters, penalty);
  EXPECT_EQ(novel.concurrency, std::nullopt);

  const Trigger crowded = *after_waves({{32, 0}, {8, 1}, {11, 1}, {12, 1}}).trigger;
  EXPECT_EQ(crowded.parameters, penalty);
  EXPECT_EQ(crowded.concurrency, 12);
  EXPECT_EQ(crowded.concurrency_passed, 11);

  EXPECT_THAT(after_waves({{4, 1}, {16, 1}}).evidence,
              Contains(HasSubstr("without those parameters were not tried")));
  EXPECT_FALSE(after_waves({{16, 1}, {16, 1}}).trigger);
  EXPECT_THAT(after_waves({{4, 0}, {1, 0, 900}}).evidence,
              Contains(HasSubstr("Request 5 has the longest prompt yet: 900 words")));
}

JobBuilder steps_with_late_rank(const std::function<int(int step)>& late_rank) {
  JobBuilder job(3);
  for (int step = 0; step < 30; ++step, job.now_ns += second / 10) {
    for (const int rank : job.all)
      job.call({rank}, all_reduce(), {.duration_ns = rank == late_rank(step) ? 1000 : second / 12});
  }
  return job;
}

TEST(Straggler, IsNotedWithoutAFault) {
  JobBuilder job = steps_with_late_rank([](int) { return 2; });
  EXPECT_THAT(cause_of(job), is("pass"));
  EXPECT_THAT(job.diagnose().notes, Contains(HasSubstr("Rank 2 is a straggler")));
  EXPECT_THAT(steps_with_late_rank([](int step) { return step % 3; }).diagnose().notes, IsEmpty());

  job.supervise("run", Ending::stalled).manifest.stall_s = 1;
  for (auto& [number, rank] : job.evidence.ranks) rank.advancing = true;
  EXPECT_THAT(cause_of(job), is("inconclusive")) << "too slow for the stall limit, but no fault";
}

TEST(Bypass, IsNotedWithItsFlagUnlessThatWasGiven) {
  JobBuilder job(2);
  run_steps(job, 1);
  reports::Run& run = job.supervise("run", Ending::completed);
  run.software = {"sglang"};
  EXPECT_THAT(job.diagnose().notes, Contains(HasSubstr("SGLang can bypass NCCL")));
  run.software.insert("--disable-custom-all-reduce");
  EXPECT_THAT(job.diagnose().notes, Not(Contains(HasSubstr("bypass"))));

  run.stages.resize(1);
  run.requests = {{.id = 1, .sent_ns = second}};
  run.software = {"lmdeploy", "cuda-ipc"};
  EXPECT_THAT(job.diagnose().notes,
              Contains(testing::ContainsRegex("lmdeploy bypassed NCCL.*--communicator nccl")));
}

}  // namespace
}  // namespace llmbench::test
