#include <csignal>
#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "reports/diagnose/mismatch.h"
#include "reports/trace/format.h"
#include "tests/reports/job_builder.h"

namespace llmbench::test {
namespace {

using namespace reports;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using trace::Op;
using Ranks = JobBuilder::Ranks;

TEST(Mismatch, HoldsUpARankUnlessItsCallsHaveEnded) {
  for (const Progress progress : {Progress::enqueued, Progress::finished, Progress::returned}) {
    JobBuilder job(2);
    job.call({0}, all_reduce(), {progress}).call({1}, all_gather(), {progress});
    job.call(job.all, all_reduce(), {Progress::enqueued});
    EXPECT_EQ(holds_up_a_rank(job.evidence, job.finding()), progress == Progress::enqueued);
  }
}

TEST(Mismatch, NamesTheFieldAndBlamesTheMinority) {
  const Signature usual{Op::reduce, bf16, 0, 0, 8};
  for (const auto& [kind, odd] :
       std::map<std::string_view, Signature>{{"op_mismatch", all_gather()},
                                             {"dtype_mismatch", {Op::reduce, int64, 0, 0, 8}},
                                             {"size_mismatch", {Op::reduce, bf16, 0, 0, 9}},
                                             {"root_mismatch", {Op::reduce, bf16, 0, 1, 8}},
                                             {"reduce_op_mismatch", {Op::reduce, bf16, 2, 0, 8}}}) {
    JobBuilder job(3);
    job.call({0}, odd).call({1, 2}, usual);
    EXPECT_THAT(cause_of(job), is(kind, {0}));
  }
}

TEST(Mismatch, HistoryOutranksSevenAgainstOne) {
  JobBuilder job(8);
  run_steps(job, 3);
  const Ranks workers{1, 2, 3, 4, 5, 6, 7};
  job.call(job.all, broadcast()).call({0}, all_reduce()).call(workers, broadcast());
  EXPECT_THAT(cause_of(job), is("op_mismatch", workers));
  EXPECT_EQ(job.diagnose().findings[0].seq, 17);
}

TEST(Mismatch, WithoutHistoryTwoRanksAreATie) {
  JobBuilder job(2);
  job.call(job.all, broadcast()).call({0}, all_reduce()).call({1}, all_gather());
  EXPECT_THAT(cause_of(job), is("op_mismatch"));
}

TEST(Mismatch, ASizeIsJudgedByTheCallThatItAlwaysEchoed) {
  JobBuilder job(2);
  run_steps(job, 3);
  job.call(job.all, broadcast())
      .call(job.all, all_reduce(999))
      .call({0}, all_reduce(64))
      .call({1}, all_reduce(999));
  EXPECT_THAT(cause_of(job), is("size_mismatch", {0}));
}

TEST(Mismatch, ASizeThatAlwaysVariedIsATie) {
  JobBuilder job(2);
  run_steps(job, 3);
  job.call(job.all, broadcast()).call({0}, all_reduce(64)).call({1}, all_reduce(999));
  EXPECT_THAT(cause_of(job), is("size_mismatch"));
}

TEST(Mismatch, RequestsOfRandomLengthsSetNoPatternForWhenOneEnds) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    JobBuilder job(4);
    for (int request = 0; request < 200; ++request) {
      job.call(job.all, broadcast());
      for (auto steps = request == 199 ? 2 : 1 + random() % 3; steps > 0; --steps) {
        job.call(job.all, all_reduce()).call(job.all, all_gather());
      }
    }
    job.call({0, 1, 3}, seed % 2 == 0 ? all_reduce() : broadcast())
        .call({2}, seed % 2 == 0 ? broadcast() : all_reduce());
    ASSERT_THAT(cause_of(job), is("op_mismatch", {2})) << "seed " << seed;
  }
}

TEST(Mismatch, ASkippedCallIsTracedBackToItsLine) {
  JobBuilder job(2);
  run_steps(job, 3);
  job.call(job.all, broadcast(), {.line = 10});
  for (const int line : {20, 21, 22}) job.call({1}, all_reduce(), {.line = line});
  for (const int line : {20, 22}) job.call({0}, all_reduce(), {.line = line});
  job.call(job.all, all_gather(), {.line = 30});
  EXPECT_THAT(cause_of(job), is("op_mismatch", {0}));
  EXPECT_THAT(
      job.diagnose().findings[0].evidence,
      Contains(HasSubstr("skipped the AllReduce at model.py:21, which was due as collective 18")));
}

TEST(Mismatch, TheFirstIsTheRootCauseWhicheverCommunicatorItIsOn) {
  JobBuilder job(4);
  const int trio = job.add_communicator({3, 2, 1});
  job.call({1, 2}, all_reduce(), {.communicator = trio})
      .call({3}, all_gather(), {.communicator = trio});
  job.call({0}, broadcast()).call({1, 2, 3}, all_reduce());
  EXPECT_THAT(cause_of(job), is("op_mismatch", {3}));
}

TEST(Stall, WaitsAreFollowedAcrossCommunicatorsAndReceives) {
  JobBuilder job(4);
  job.supervise("trace", Ending::stalled);
  const int pair = job.add_communicator({1, 2});
  job.call({0}, all_reduce(), stuck).call({1}, all_gather(), {Progress::started, pair});
  job.call({2}, transfer(Op::recv, 3), stuck);
  EXPECT_THAT(cause_of(job), is("missing_rank", {3}));
}

TEST(Stall, OnlyTheRanksInACycleAreItsCulprits) {
  JobBuilder job(3);
  job.supervise("trace", Ending::stalled);
  const int first = job.add_communicator({1, 2});
  const int second = job.add_communicator({1, 2});
  job.call({0}, all_reduce(), stuck);
  job.call({1}, all_reduce(), {Progress::started, first})
      .call({1}, all_reduce(), {Progress::enqueued, second});
  job.call({2}, all_reduce(), {Progress::started, second})
      .call({2}, all_reduce(), {Progress::enqueued, first});
  EXPECT_THAT(cause_of(job), is("deadlock_cycle", {1, 2}));
}

// Each step is a call on communicator 0 and one on another. In the last, rank 1 skips the first.
Finding cycle_after(int steps, int also_skipped = -1) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  const int other = job.add_communicator(job.all);
  for (int step = 0; step < steps; ++step) {
    if (step != also_skipped) job.call(job.all, all_reduce(), {.line = 8});
    job.call(job.all, all_gather(), {.communicator = other, .line = 9});
  }
  job.call({0}, all_reduce(), {Progress::started, 0, 8});
  return job.call({1}, all_gather(), {Progress::started, other, 9}).finding();
}

TEST(Stall, ACycleNamesTheRankThatLeftItsPatternIfThatWasNeverDoneBefore) {
  const Finding finding = cycle_after(5);
  EXPECT_EQ(finding.culprits, (Ranks{0, 1}));
  EXPECT_THAT(
      finding.evidence.back(),
      testing::MatchesRegex("Rank 1 left its pattern: it called AllGather .* at model.py:9 "
                            "where 4 times before it had called AllReduce .* at model.py:8."));
  for (const Finding& unsure : {cycle_after(2), cycle_after(6, 3)})
    EXPECT_THAT(unsure.evidence, testing::Each(HasSubstr(" waits for ")));
}

TEST(Stall, ACallThatIsMadeForTheFirstTimeIsNoDetour) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  const int other = job.add_communicator(job.all);
  for (int step = 0; step < 5; ++step) job.call(job.all, all_reduce(), {.line = 8});
  job.call({0}, all_gather(), {Progress::started, other, 9});
  job.call({1}, all_reduce(), {Progress::started, 0, 8});
  EXPECT_THAT(job.finding().evidence, testing::Each(HasSubstr(" waits for ")));
}

TEST(Stall, TheDeviceTellsAStuckKernelFromAStuckCollective) {
  JobBuilder job(3);
  job.supervise("trace", Ending::stalled);
  job.call(job.all, all_reduce(), stuck);
  EXPECT_THAT(cause_of(job), is("collective_stall"));
  job.evidence.ranks[1].calls[0].progress = Progress::enqueued;
  EXPECT_THAT(cause_of(job), is("kernel_stall", {1}));
  job.evidence.ranks[1].calls[0].progress = Progress::in_call;
  EXPECT_THAT(cause_of(job), is("missing_rank", {1})) << "its host never launched the call";
}

TEST(Stall, ARankThatMayWaitForASignalIsNoCulprit) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  job.call({1}, {Op::wait_signal}, {Progress::returned}).call(job.all, all_reduce());
  job.call({0}, all_reduce(), stuck).call({1}, all_reduce(), {Progress::enqueued});
  EXPECT_THAT(cause_of(job), is("kernel_stall", {1})) << "the signal came long ago";
  std::swap(job.evidence.ranks[1].calls[0], job.evidence.ranks[1].calls[1]);
  EXPECT_THAT(cause_of(job), is("kernel_stall"));
}

TEST(Stall, AReceiveThatIsOnlyPostedOnTheHostIsNoWait) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  job.call({0}, transfer(Op::recv, 1), {Progress::returned})
      .call({1}, transfer(Op::recv, 0), stuck);
  for (const int rank : job.all) job.evidence.ranks[rank].calls[0].stream = trace::host_stream_bit;
  EXPECT_THAT(cause_of(job), is("missing_rank", {0})) << "and not a cycle";
}

TEST(Stall, WithoutDeviceEventsCallCountsStillShowAMissingRank) {
  JobBuilder job(3);
  job.supervise("trace", Ending::stalled);
  job.call(job.all, all_reduce(), {Progress::returned})
      .call({0, 2}, all_reduce(), {Progress::returned});
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
}

TEST(Stall, AnUnseenRankIsBlamedOnlyIfNothingElseExplainsTheWait) {
  JobBuilder job(3);
  job.supervise("trace", Ending::stalled);
  job.evidence.ranks.erase(2);
  job.evidence.communicators[0].members.erase(2);
  job.call({0}, all_reduce(), stuck);
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
  job.call({1}, all_reduce(), stuck);
  EXPECT_THAT(cause_of(job), is("dead_rank", {2}));
  EXPECT_THAT(job.diagnose().findings[0].evidence, Contains(HasSubstr("inferred")));
}

TEST(Stall, WorkersWaitingForTheNextStepAreIdleUnlessRequestsAre) {
  JobBuilder job(3);
  run_steps(job, 2);
  job.call({1, 2}, broadcast(), {.progress = Progress::started, .line = 10});
  job.supervise("trace", Ending::stalled);
  EXPECT_THAT(cause_of(job), is("pass"));
  job.supervise("run", Ending::completed);
  EXPECT_THAT(cause_of(job), is("pass"));
  job.supervise("run", Ending::stalled);
  EXPECT_THAT(cause_of(job), is("host_stall"));
}

TEST(Stall, AServerThatDoesNotStreamMayBeReplayingGraphsUnseen) {
  JobBuilder job(2);
  run_steps(job, 2);
  job.evidence.hides_replays = true;
  reports::Run& run = job.supervise("run", Ending::stalled);
  EXPECT_THAT(cause_of(job), is("inconclusive"));
  run.stages.resize(1);
  run.requests = {{.id = 1, .token_ns = {1, 2}}};
  EXPECT_THAT(cause_of(job), is("host_stall"));
}

TEST(Stall, AnUnfinishedCallWithNoObservedStallIsInconclusive) {
  JobBuilder job(2);
  job.call({0}, all_reduce(), stuck);
  EXPECT_THAT(cause_of(job), is("inconclusive"));
  EXPECT_THAT(cause_of(JobBuilder(0)), is("inconclusive"));
}

TEST(Death, TheCrashIsBlamedAndNotWhatItBroughtDown) {
  JobBuilder job(3);
  job.supervise("run", Ending::exited);
  job.evidence.ranks[0].exit = {.pid = 100, .time_ns = 1, .code = 3};
  job.evidence.ranks[1].exit = {.pid = 101, .time_ns = 2, .signal = SIGTERM};
  job.evidence.ranks[2].exit = {.pid = 102, .time_ns = 3, .signal = SIGSEGV};
  EXPECT_THAT(cause_of(job), is("dead_rank", {2}));
  EXPECT_EQ(job.diagnose().findings[0].summary, "Rank 2 died of signal 11 (SIGSEGV).");

  job.evidence.ranks[2].exit->time_ns = 5'000'000'000;
  EXPECT_THAT(cause_of(job), is("dead_rank", {0})) << "what came much later is no cause";
}

TEST(Death, ATracedProgramMayEndAsItLikesIfNobodyIsLeftWaiting) {
  JobBuilder job(2);
  run_steps(job, 1);
  job.supervise("trace", Ending::exited);
  job.evidence.ranks[1].exit = {.pid = 101, .code = 1};
  EXPECT_THAT(job.diagnose().findings, IsEmpty());
}

TEST(InFlight, AreTheRequestsOpenAtTheDivergence) {
  JobBuilder job(3);
  job.call({0, 1}, all_reduce()).call({2}, broadcast());
  job.evidence.ranks[2].calls[0].called_ns = 50;
  reports::Run& run = job.supervise("run", Ending::stalled);
  run.stages.resize(1);
  run.requests = {{.id = 1, .sent_ns = 10, .ended_ns = 40},
                  {.id = 2, .outcome = Outcome::hung, .sent_ns = 45, .ended_ns = 900},
                  {.id = 3, .outcome = Outcome::hung, .sent_ns = 60, .ended_ns = 900}};
  EXPECT_THAT(job.diagnose().findings.at(0).requests_in_flight, ElementsAre(2));
}

TEST(Mismatch, ASendAndItsReceiveMustAgreeInBytes) {
  JobBuilder job(2);
  for (int step = 0; step < 4; ++step)
    job.call({0}, transfer(Op::send, 1)).call({1}, transfer(Op::recv, 0));
  EXPECT_THAT(cause_of(job), is("pass"));
  job.evidence.ranks[1].calls.back().signature.count = 9;
  EXPECT_THAT(cause_of(job), is("size_mismatch", {1}));
}

TEST(Stall, ARankThatAdvancesIsSlowAndSoAreThoseBehindIt) {
  JobBuilder job(3);
  job.supervise("trace", Ending::stalled);
  job.call({0}, all_reduce(), {Progress::started, job.add_communicator({0, 1})});
  job.call({1}, all_reduce(), {Progress::started, job.add_communicator({1, 2})});
  job.evidence.ranks[2].advancing = true;
  EXPECT_THAT(cause_of(job), is("pass"));
  job.supervise("run", Ending::stalled);
  EXPECT_THAT(cause_of(job), is("host_stall"));
}

TEST(Stall, AnAbortedCallCountsOnlyIfTheRankNeverCarriedOn) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  job.call({0}, all_reduce(), stuck).call({0}, {Op::comm_abort}, {Progress::returned});
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
  job.call(job.all, all_reduce(), {.communicator = job.add_communicator(job.all)});
  EXPECT_THAT(cause_of(job), is("pass"));
}

TEST(Stall, AMiddleStageOfAPipelineIsNeverIdle) {
  JobBuilder job(3);
  job.supervise("trace", Ending::stalled);
  job.call({0}, transfer(Op::send, 1))
      .call({1}, transfer(Op::recv, 0))
      .call({2}, transfer(Op::recv, 1), stuck);
  EXPECT_THAT(cause_of(job), is("missing_rank", {1}));
  job.call({1}, transfer(Op::recv, 0), stuck);
  EXPECT_THAT(cause_of(job), is("pass")) << "all now wait for the first stage";
}

TEST(Stall, AnOverwrittenReceiveIsNotAMissingOne) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  job.call({0}, transfer(Op::send, 1), {Progress::returned});
  job.evidence.ranks[1].has_lost_calls = true;
  EXPECT_THAT(cause_of(job), is("pass"));
}

TEST(Init, AMemberThatNeverJoinedIsNamedOnlyIfItsGlobalRankIsKnown) {
  for (const Ranks& members : {Ranks{0, 1, 2}, Ranks{0, 2}}) {
    JobBuilder job(3);
    job.supervise("trace", Ending::stalled);
    const int forming = job.add_communicator(members);
    job.evidence.communicators[forming].members.erase(1);
    job.call({0}, {Op::comm_init_rank}, {Progress::in_call, forming});
    EXPECT_THAT(cause_of(job), is("init_failure", members.size() == 3 ? Ranks{1} : Ranks{}));
  }
}

TEST(Init, ARankThatHasNotMadeASubgroupIsTheCulprit) {
  JobBuilder job(3);
  job.supervise("trace", Ending::stalled);
  job.call({0}, {Op::new_group}, {Progress::in_call, job.add_communicator({0, 2})});
  EXPECT_THAT(cause_of(job), is("init_failure", {2}));
}

TEST(Init, ARankWhoseInitFailedIsTheCulprit) {
  JobBuilder job(2);
  job.supervise("trace", Ending::stalled);
  job.call({0}, {Op::comm_init_rank}, {Progress::in_call})
      .call({1}, {Op::comm_init_rank}, {Progress::returned});
  job.evidence.ranks[1].calls[0].result = 2;
  EXPECT_THAT(cause_of(job), is("init_failure", {1}));
}

TEST(Death, ARankThatFinishedEarlierDoesNotHideACrash) {
  JobBuilder job(2);
  job.supervise("trace", Ending::exited);
  job.evidence.ranks[0].exit = {.pid = 100, .code = 0};
  job.evidence.ranks[1].exit = {.pid = 101, .time_ns = 5'000'000'000, .signal = SIGSEGV};
  EXPECT_THAT(cause_of(job), is("dead_rank", {1}));
}

}  // namespace
}  // namespace llmbench::test
