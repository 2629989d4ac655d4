// Which of the ranks that died is to blame, and what it died of.
#include <csignal>

#include "tests/reports/stuck_jobs.h"

namespace llmbench::test {
namespace {

using namespace reports;
using testing::Contains;
using testing::HasSubstr;

TEST(Death, TheRankThatRaisedIsBlamedAndNotThoseWhoseCallsThenFailed) {
  JobBuilder job = missing_rank_1();
  job.supervise("trace", Ending::exited);
  for (const int rank : job.all) {
    Rank& ended = job.evidence.ranks[rank];
    ended.exit = {.pid = ended.pid, .time_ns = rank == 1 ? 3 * second : 2 * second, .code = 1};
    ended.exceptions = {raised_at(second + (rank == 1 ? 0 : 1000), std::nullopt)};
    if (rank != 1) ended.calls.back().result = 6;
  }
  EXPECT_THAT(cause_of(job), is("dead_rank", {1}));
  EXPECT_EQ(cause_kind(job), "exception");
  job.evidence.ranks[1].exceptions[0].message = "CUDA error: an illegal memory access";
  EXPECT_EQ(cause_kind(job), "gpu_error");
}

TEST(Death, AServerThatDismissedItsWorkersIsNamedHoweverLongItTookToGo) {
  JobBuilder job(3);
  job.supervise("run", Ending::exited).root_pid = 100;
  run_steps(job, 2);
  for (auto& [number, rank] : job.evidence.ranks)
    rank.exit = {.pid = rank.pid, .time_ns = number == 0 ? 3 * second : second, .code = 0};
  EXPECT_THAT(cause_of(job), is("dead_rank", {0}));
  job.evidence.ranks[2].exit = {.pid = 102, .time_ns = 0, .signal = SIGTERM};
  EXPECT_THAT(cause_of(job), is("dead_rank", {2}));
}

TEST(Death, ARankThatLeftEarlyIsBlamedThoughItSucceeded) {
  JobBuilder job = missing_rank_1();
  job.supervise("trace", Ending::exited);
  job.evidence.ranks[1].exit = {.pid = 101, .time_ns = 2 * second, .code = 0};
  job.evidence.ranks[0].exit = {.pid = 100, .time_ns = second, .code = 1};
  job.evidence.ranks[0].calls.back().result = trace::result_raised;
  job.evidence.ranks[0].exceptions = {raised_at(1, std::nullopt)};
  EXPECT_THAT(cause_of(job), is("dead_rank", {1}));
}

TEST(Death, ARankThatTimedOutIsAVictim) {
  JobBuilder job = missing_rank_1();
  job.supervise("trace", Ending::exited);
  job.evidence.ranks[0].exit = {.pid = 100, .time_ns = 600 * second, .signal = SIGABRT};
  job.evidence.ranks[1].exit = {.pid = 101, .time_ns = 600 * second + 1, .signal = SIGTERM};
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
  job.evidence.ranks[0].exit->signal = SIGSEGV;
  EXPECT_THAT(cause_of(job), is("dead_rank", {0}));
}

TEST(Death, ARankThatCameAfterTheTimeoutCausedIt) {
  JobBuilder job(2);
  job.supervise("trace", Ending::exited);
  for (const int rank : job.all) {
    job.call({rank}, all_reduce(), stuck).now_ns += 30 * second;
    Rank& ended = job.evidence.ranks[rank];
    ended.calls.back().result = trace::result_raised;
    ended.exit = {.pid = ended.pid, .time_ns = job.now_ns, .code = 1};
    ended.exceptions = {raised_at(job.now_ns, std::nullopt)};
  }
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
}

TEST(Death, OnlyAKillThatTheKernelCountedIsForMemory) {
  JobBuilder job(2);
  job.supervise("run", Ending::exited);
  job.evidence.ranks[1].exit = {.pid = 101, .signal = SIGKILL};
  EXPECT_EQ(cause_kind(job), "signal");
  job.evidence.ranks[1].exit->out_of_memory = true;
  EXPECT_EQ(cause_kind(job), "oom_kill");
}

TEST(Shm, ABusErrorIsPutDownToItOnlyIfItWasFull) {
  constexpr uint64_t mebibyte = 1 << 20;
  JobBuilder job(2);
  const ProcessExit exit{.pid = 101, .time_ns = 100 * second, .signal = SIGBUS};
  job.supervise("run", Ending::exited).exits = {exit};
  job.evidence.ranks[1].exit = exit;
  auto& samples = job.evidence.resources.shared_memory;
  samples = {{0, 64 * mebibyte, 0, 0}, {second, 64 * mebibyte, 60 * mebibyte, 4 * mebibyte}};
  EXPECT_THAT(cause_of(job), is("dead_rank", {1}));

  samples.push_back({99 * second, 64 * mebibyte, 0, 700 * mebibyte});
  samples.push_back({101 * second, 64 * mebibyte, 64 * mebibyte, 0});
  EXPECT_THAT(cause_of(job), is("shm_exhausted"));
  EXPECT_EQ(job.finding().shm->needed_bytes, 700 * mebibyte);
  EXPECT_EQ(job.finding().shm->free_bytes, 0);
  EXPECT_THAT(job.finding().advice, HasSubstr("--shm-size=2g"));

  samples = {{0, mebibyte, mebibyte, 0}};
  EXPECT_THAT(job.finding().evidence, Contains(HasSubstr("This is inferred")))
      << "too small for any job";
}

}  // namespace
}  // namespace llmbench::test
