#include <gtest/gtest.h>

#include "reports/render/render.h"
#include "tests/postmortem/verdicts/logged_job.h"

namespace llmbench::test {
namespace {

constexpr const char* lost_peer =
    "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer "
    "[10.0.0.2]:4410";
constexpr const char* fallen_gpu =
    "[9100.2] NVRM: Xid (PCI:0000:12:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off "
    "the bus.\n";

std::string oom_kill(int pid) {
  return fmt::format(
      "[9100.2] Out of memory: Killed process {} (python) total-vm:9kB, anon-rss:8kB, "
      "file-rss:0kB, shmem-rss:0kB, UID:0 pgtables:1kB oom_score_adj:0\n",
      pid);
}

TEST(LoggedDeaths, TheLaunchersRootCauseMayBeAVictim) {
  EXPECT_EQ(
      verdict_on_log(traceback(0, lost_peer) + traceback(2, "KeyError: 'x'") + summary(0, 1, 500)),
      "dead_rank rank 2 exception");
  EXPECT_EQ(verdict_on_log(timeouts(0, 4, 2) + summary(0, -6, 500)), "missing_rank rank 2");
}

TEST(LoggedDeaths, ARankThatGaveUpIsNamedThoughNobodyIsBlamed) {
  const char* gave_up =
      "RuntimeError: [../third_party/gloo/gloo/transport/tcp/unbound_buffer.cc:78] Timed out "
      "waiting 6000ms for recv operation to complete";
  const reports::Report report =
      report_on({{"job.log", traceback(1, gave_up) + traceback(0, lost_peer)}});
  EXPECT_EQ(gist_of(report), "collective_stall");
  EXPECT_EQ(report.findings.at(0).summary, "Gloo waited 6000 ms for a peer. That was on rank 1.");
}

TEST(LoggedDeaths, AnAbortWithNoWordsNamesNobody) {
  EXPECT_EQ(verdict_on_log(summary(1, -6, 501)), "dead_rank signal");
  EXPECT_EQ(verdict_on_log(summary(1, -11, 501)), "dead_rank rank 1 signal");
}

TEST(LoggedDeaths, WhatFollowsATimeoutIsWreckage) {
  EXPECT_EQ(verdict_on_log(timeouts(0, 4) + traceback(1, "ValueError: nan") + summary(2, -11, 502)),
            "collective_stall");
}

TEST(LoggedDeaths, AnErrorWithNoPrefixIsOfTheOneRankThatFailed) {
  EXPECT_EQ(verdict_on_log(traceback(-1, "KeyError: 'x'") + summary(3, 1, 503)),
            "dead_rank rank 3 exception");
  EXPECT_EQ(verdict_on_log(traceback(-1, "KeyError: 'x'") + traceback(-1, lost_peer) +
                           summary(3, 1, 503)),
            "dead_rank");
}

TEST(LoggedDeaths, AnErrorOnEveryRankSinglesOutNone) {
  EXPECT_EQ(verdict_on_log(nccl_start(2) + traceback(0, "ImportError: x") +
                           traceback(1, "ImportError: x")),
            "dead_rank exception");
}

TEST(LoggedDeaths, APeerThatWasLostAndSaidNothingIsInferred) {
  EXPECT_EQ(
      verdict_on_log(traceback(0, lost_peer) + traceback(1, lost_peer) + traceback(3, lost_peer)),
      "dead_rank rank 2");
}

TEST(Silence, ProvesNothingOfAMachineWhoseLogIsAbsent) {
  EXPECT_EQ(verdict_on({{"b.log", timeouts(8, 16)}, {"c.log", timeouts(16, 24)}}),
            "collective_stall");
  EXPECT_EQ(verdict_on({{"all.log", timeouts(0, 8) + timeouts(16, 24)}}),
            "missing_rank ranks 8–15");
}

TEST(Silence, ProvesNothingOfOnePastedLineOrWhereRayHidesRepeats) {
  EXPECT_EQ(verdict_on_log(timeout(1)), "collective_stall");
  EXPECT_EQ(verdict_on_log("(RayTrainWorker pid=9) step 4 [repeated 3x across cluster]\n" +
                           timeouts(0, 4, 2)),
            "collective_stall");
}

TEST(Silence, ProvesNothingOfRanksThatWereEndedAtTheFirstAbort) {
  std::string log;
  for (const int rank : {0, 2, 3}) log += timeout(rank).substr(0, timeout(rank).find('\n') + 1);
  EXPECT_EQ(verdict_on_log(log), "missing_rank rank 1");
  EXPECT_EQ(verdict_on_log(log + "ash: rank 2 died from signal 6 and dumped core\n"
                                 "ash: rank 1 died from signal 15\n"),
            "collective_stall");
}

TEST(Silence, ARankThatSaysItIsBehindIsMissingThoughItThenLosesItsPeers) {
  const std::string behind =
      "[rank1]:[E301 10:00:01.1 ProcessGroupNCCL.cpp:1858] [PG ID 0 PG GUID 0(default_pg) Rank 1] "
      "Received a dump signal due to a collective timeout from  rank 0 and we will try our best to "
      "dump the debug info. Last enqueued NCCL work: 69, last completed NCCL work: 69.This is\n";
  EXPECT_EQ(verdict_on_log(behind + traceback(1, lost_peer) + timeout(0)), "missing_rank rank 1");
}

TEST(LoggedDeaths, ARankThatMakesAnotherCallSurvivedItsTraceback) {
  EXPECT_EQ(verdict_on_log(traceback(1, "OSError: retrying") + timeouts(0, 4, 2)),
            "missing_rank rank 2");
}

TEST(LoggedDeaths, ACrashOutranksAnErrorInAnotherFile) {
  EXPECT_EQ(verdict_on({{"ash.log", traceback(0, "OSError: gone")},
                        {"elm.log", summary(9, -11, 501, "elm")}}),
            "dead_rank rank 9 signal");
}

TEST(LoggedDeaths, AnAbortInAJobThatStalledIsNotBlamedWithAnExit) {
  EXPECT_EQ(verdict_on({{"ash.log", summary(0, 1, 500)},
                        {"elm.log", timeout(9) + summary(9, -6, 501, "elm")},
                        {"fir.log", summary(16, -6, 500, "fir")}}),
            "dead_rank rank 0");
}

TEST(Silence, CountsInALogOfTheRanksOwn) {
  EXPECT_EQ(
      verdict_on({{"rank0.log", timeout(0)}, {"rank1.log", timeout(1)}, {"rank2.log", "step 4\n"}}),
      "missing_rank rank 2");
}

constexpr const char* stop_of_rank_1 =
    "W0301 10:00:08.1 77 torch/distributed/elastic/multiprocessing/api.py:897] Sending process "
    "501 closing signal SIGTERM\n";

TEST(Silence, CountsForAWorkerThatTorchrunHadToStop) {
  EXPECT_EQ(verdict_on_log(timeout(0) + stop_of_rank_1 + summary(0, -6, 500)),
            "missing_rank rank 1");
}

TEST(Silence, ProvesNothingInALaunchersLogThatLacksTheAbortedRanksLinesToo) {
  Files files{{"launcher.log", stop_of_rank_1 + summary(0, -6, 500)},
              {"rank2.log", timeout(2)},
              {"rank3.log", timeout(3)}};
  EXPECT_EQ(verdict_on(files), "collective_stall");
  files["rank0.log"] = timeout(0);
  EXPECT_EQ(verdict_on(files), "missing_rank rank 1");
}

TEST(Silence, DoesNotCountForARankThatItsWatchdogAborted) {
  EXPECT_EQ(verdict_on_log(timeouts(0, 4, 2) + summary(2, -6, 502)), "collective_stall");
}

TEST(Silence, GroupsThatShareAnIdAreNotCompared) {
  EXPECT_EQ(
      verdict_on_log(timeout(0, 9, "ALLREDUCE", "PG 1", 0) + timeout(1, 9, "ALLREDUCE", "PG 1", 1) +
                     timeout(2, 9, "BROADCAST", "PG 1", 0) + timeout(3, 9, "BROADCAST", "PG 1", 1)),
      "collective_stall");
}

TEST(Silence, AMismatchInASubgroupNamesGlobalRanks) {
  const char* group = "PG ID 2 PG GUID 7";
  EXPECT_EQ(
      verdict_on_log(timeout(4, 9, "ALLREDUCE", group, 0) + timeout(5, 9, "BROADCAST", group, 1) +
                     timeout(6, 9, "ALLREDUCE", group, 2)),
      "op_mismatch rank 5");
}

TEST(Silence, TheReportIsAsShortForSixteenThousandRanks) {
  const std::string small = render_text(report_on({{"job.log", timeouts(0, 4, 2)}}));
  const reports::Report large = report_on({{"job.log", timeouts(0, 16384, 317)}});
  EXPECT_EQ(gist_of(large), "missing_rank rank 317");
  EXPECT_LT(render_text(large).size(), small.size() + 100);
}

TEST(Platform, ADeadGpuIsNotBlamedOnSoftware) {
  const std::string log = nccl_start(4) + timeout(0) + timeout(1) + timeout(3, 70, "BROADCAST");
  EXPECT_EQ(verdict_on_log(log), "op_mismatch rank 3");
  EXPECT_EQ(verdict_on({{"job.log", log}, {"dmesg", fallen_gpu}}), "dead_rank rank 2 gpu_error");
  EXPECT_EQ(verdict_on({{"job.log", timeouts(0, 4, 1)}, {"dmesg", fallen_gpu}}),
            "dead_rank rank 1 gpu_error");
  EXPECT_EQ(verdict_on({{"dmesg", fallen_gpu}}), "dead_rank gpu_error");
}

TEST(Platform, AnotherJobsTroubleIsOnlyANote) {
  const std::string log = nccl_start(2) + timeouts(0, 2) + summary(0, -6, 500);
  const std::string old_xid =
      "[Mon Jan  6 03:00:00 2025] NVRM: Xid (PCI:0000:10:00): 79, pid=3, GPU has fallen off the "
      "bus.\n";
  for (const std::string& dmesg : {std::string(fallen_gpu), old_xid, oom_kill(31)}) {
    const reports::Report report = report_on({{"job.log", log}, {"dmesg", dmesg}});
    EXPECT_EQ(gist_of(report), "collective_stall") << dmesg;
    EXPECT_NE(render_text(report).find("Nothing ties"), std::string::npos) << dmesg;
  }
}

TEST(Platform, TheMemoryKillerIsTiedByPidOrByASigkill) {
  EXPECT_EQ(verdict_on({{"job.log", nccl_start(4) + timeouts(0, 4, 2)}, {"dmesg", oom_kill(502)}}),
            "dead_rank rank 2 oom_kill");
  EXPECT_EQ(verdict_on({{"job.log", summary(3, -9, 503)}, {"dmesg", oom_kill(88123)}}),
            "dead_rank rank 3 oom_kill");
}

std::string ras_answer(int behind_by) {
  return fmt::format(
      "Job summary\n===========\n\n  Nodes  Processes         GPUs  Processes     GPUs\n"
      "(total)   per node  per process    (total)  (total)\n"
      "      1          8            1          8        8\n\nCommunicators... (0.00s)\n"
      "=============\n\nGroup     Comms     Nodes     Ranks     Ranks     Ranks    Status  Errors\n"
      "    #  in group  per comm  per node  per comm  in group\n"
      "    0         1         1         8         8         8   RUNNING  MISMATCH\n\n"
      "Errors\n======\n\nWarnings\n========\n\n#0-0 (a1b2) MISMATCH\n"
      "  Communicator ranks have different AllGather operation counts\n"
      "  7 ranks have launched up to operation 41\n"
      "  Rank 5 has launched up to operation {} -- GPU 5 managed by process 505 on node "
      "192.0.2.1\n\n",
      41 - behind_by);
}

TEST(Counts, OneAnswerOfRasMayHaveCaughtARunningJob) {
  EXPECT_EQ(verdict_on_log(ras_answer(1)), "inconclusive");
  EXPECT_EQ(verdict_on_log(ras_answer(2) + ras_answer(1)), "inconclusive");
  EXPECT_EQ(verdict_on({{"first", ras_answer(1)}, {"second", ras_answer(1)}}),
            "missing_rank rank 5");
}

TEST(Counts, ALogThatEndsInNcclsCallsMayBeOfARunningJob) {
  const std::string log = nccl_start(3) + nccl_call(0, 3) + nccl_call(2, 3);
  EXPECT_EQ(verdict_on_log(log), "inconclusive");
  EXPECT_EQ(verdict_on_log(log + "^C\nKeyboardInterrupt\n"), "missing_rank rank 1");
}

TEST(Counts, ALostLineIsNoMismatchInAJobThatEndedWell) {
  std::string log = nccl_start(2) + nccl_call(0, 2) + nccl_call(0, 2, 9) + nccl_call(1, 2, 9);
  for (const int rank : {0, 1}) {
    log += fmt::format(
        "ash:50{0}:50{0} [{0}] NCCL INFO comm 0x55{0} rank {0} nranks 2 cudaDev {0} busId 1{0}000 "
        "- Destroy COMPLETE\n",
        rank);
  }
  EXPECT_EQ(verdict_on_log(log), "pass");
}

TEST(Counts, AMismatchShowsLongAfterItsCallsAreForgotten) {
  std::string log = nccl_start(3) + nccl_call(0, 3) + nccl_call(1, 3, 9) + nccl_call(2, 3);
  for (int call = 0; call < 9000; ++call) log += nccl_call(call % 3, 3);
  EXPECT_EQ(verdict_on_log(log), "op_mismatch rank 1");
}

TEST(Citations, QuoteTheFileAndTheLine) {
  const reports::Report report =
      report_on({{"node.log", "starting\n" + traceback(1, "KeyError: 'x'") + timeout(0)}});
  const std::vector<reports::Citation>& sources = report.findings.at(0).sources;
  EXPECT_EQ(sources.at(0), (reports::Citation{"node.log", {}, 5, "KeyError: 'x'"}));
  EXPECT_EQ(sources.at(1).line, 6U);
  EXPECT_NE(render_text(report).find("node.log:5\n    | KeyError: 'x'"), std::string::npos);
}

}  // namespace
}  // namespace llmbench::test
