#include <gtest/gtest.h>

#include "reports/render/render.h"
#include "tests/postmortem/verdicts/logged_job.h"

namespace llmbench::test {
namespace {

constexpr const char* restart =
    "I0301 10:00:10.1 77 torch/distributed/elastic/agent/server/api.py:889] [default] Worker group "
    "FAILED. 2/3 attempts left; will restart worker group\n";
constexpr const char* served =
    "INFO:     192.0.2.9:5120 - \"POST /v1/completions HTTP/1.1\" 200 OK\n";
constexpr const char* idle =
    "INFO 10-30 12:04:05 [loggers.py:127] Engine 000: Avg prompt throughput: 0.0 tokens/s, Avg "
    "generation throughput: 0.0 tokens/s, Running: 0 reqs, Waiting: 0 reqs, GPU KV cache usage: "
    "0.0%\n";

std::vector<std::string> gists_of(const Files& files) {
  const std::vector<reports::Evidence> jobs = jobs_in(files);
  std::vector<std::string> gists;
  for (int number = 1; number <= std::ssize(jobs); ++number)
    gists.push_back(gist_of(reports::diagnose_jobs(jobs, number)));
  return gists;
}

using Gists = std::vector<std::string>;

TEST(Restarts, SplitALog) {
  const std::string first = traceback(1, "KeyError: 'x'") + summary(1, 1, 501);
  const std::string second = timeouts(0, 4, 2) + summary(1, -6, 601);
  const Gists expected{"dead_rank rank 1 exception", "missing_rank rank 2"};
  EXPECT_EQ(gists_of({{"job.log", first + restart + second}}), expected);
  EXPECT_EQ(gists_of({{"job.log", first + second}}), expected) << "by the rank's new pid";
}

TEST(Restarts, TheLatestFaultLeadsAndTheOthersAreNoted) {
  const std::string log = traceback(1, "KeyError: 'x'") + summary(1, 1, 501) + restart +
                          timeouts(0, 4, 2) + summary(1, -6, 601) + restart + nccl_start(4, 700);
  const reports::Report report = report_on({{"job.log", log}});
  EXPECT_EQ(gist_of(report), "missing_rank rank 2");
  EXPECT_EQ(report.notes.at(1), "Job 1 (job.log, lines 1–13): dead_rank, rank 1.");
  EXPECT_THROW(reports::diagnose_jobs(jobs_in({{"job.log", log}}), 4), std::runtime_error);
}

TEST(Restarts, OfACrashLoopAreBounded) {
  std::string log;
  for (int run = 0; run < 500; ++run)
    log += traceback(1, "KeyError: 'x'") + summary(1, 1, 501 + run) + restart;
  const std::vector<reports::Evidence> jobs = jobs_in({{"job.log", log}});
  EXPECT_EQ(jobs.size(), 32U);
  EXPECT_NE(render_text(reports::diagnose_jobs(jobs)).find("468 after the first"),
            std::string::npos);
}

TEST(Jobs, TwoInOneFolderAreNotMerged) {
  EXPECT_EQ(gists_of({{"a.out", timeouts(0, 4, 2)},
                      {"b.out", timeout(0, 9) + timeout(2, 9) + timeout(3, 9)}}),
            (Gists{"missing_rank rank 2", "missing_rank rank 1"}));
}

TEST(Jobs, TheMachinesOfOneAreJoined) {
  const std::string ash = timeouts(0, 8) + summary(0, -6, 500, "ash");
  const std::string elm = traceback(9, "KeyError: 'x'") + summary(9, 1, 500, "elm");
  const Gists expected{"dead_rank rank 9 exception"};
  EXPECT_EQ(gists_of({{"ash.log", ash}, {"elm.log", elm}}), expected);
  EXPECT_EQ(gists_of({{"both.log", ash + elm}}), expected);
}

TEST(Jobs, AStrayTracebackIsNotTheJobs) {
  EXPECT_EQ(verdict_on({{"job.log", timeouts(0, 4, 2)},
                        {"pip.log", traceback(-1, "ImportError: no wheel")}}),
            "missing_rank rank 2");
}

TEST(Ranks, AreTakenFromThePathWhereEachHasAFile) {
  EXPECT_EQ(verdict_on({{"logs/rank0.log", timeout(0)},
                        {"logs/rank1.log", traceback(-1, "KeyError: 'x'")}}),
            "dead_rank rank 1 exception");
  EXPECT_EQ(verdict_on({{"run/attempt_0/0/stderr.log", timeout(0)},
                        {"run/attempt_0/1/stderr.log", traceback(-1, "KeyError: 'x'")}}),
            "dead_rank rank 1 exception");
}

// The log ends before the summary, which would give the host and the global rank.
std::string crash_without_summary(int local_rank) {
  const std::string whole = summary(local_rank, -11, 500 + local_rank);
  return whole.substr(0, whole.find('\n') + 1);
}

TEST(Ranks, ALocalRankIsNoGlobalOneOnALaterMachine) {
  const std::string exit = crash_without_summary(2);
  EXPECT_EQ(verdict_on_log(exit), "dead_rank rank 2 signal");
  EXPECT_EQ(verdict_on_log("[rank9]: step 4\n" + exit), "dead_rank signal");
  EXPECT_EQ(verdict_on_log(exit + summary(9, -15, 501)), "dead_rank rank 10 signal");
}

TEST(Ranks, ThoseOfTwoLaunchersAreNotMixedUpByEqualPids) {
  for (const std::string& start : {std::string(), nccl_start(2)}) {
    for (const int local_rank : {0, 1}) {
      EXPECT_EQ(verdict_on({{"ash.log", start + timeouts(0, 2) + summary(0, -6, 500)},
                            {"elm.log", crash_without_summary(local_rank)}}),
                "dead_rank signal")
          << start << local_rank;
    }
  }
}

TEST(Ranks, ALaunchersOwnLogIsJoinedToThoseOfItsRanks) {
  EXPECT_EQ(verdict_on({{"ranks.log", nccl_start(2) + timeout(0)},
                        {"launcher.log", crash_without_summary(1)}}),
            "dead_rank rank 1 signal");
}

TEST(Ranks, AnExcerptTakesNothingFromTheWholeLog) {
  EXPECT_EQ(
      verdict_on({{"excerpt.log", crash_without_summary(1)}, {"job.log", summary(1, -11, 501)}}),
      "dead_rank rank 1 signal");
}

TEST(Health, NeedsAGoodEnd) {
  EXPECT_EQ(verdict_on_log(std::string(served) + idle), "pass");
  EXPECT_EQ(verdict_on_log(served), "inconclusive");
  EXPECT_EQ(verdict_on_log(nccl_start(2)), "inconclusive");
}

TEST(Health, AnErrorThatTheServerOutlivedIsNoFault) {
  EXPECT_EQ(verdict_on_log(traceback(-1, "KeyError: 'x'") + served + idle), "pass");
}

}  // namespace
}  // namespace llmbench::test
