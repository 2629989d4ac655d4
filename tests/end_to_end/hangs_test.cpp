// What llmbench says of each scenario in scenarios/faults. The campaign varies their ranks and
// moments.
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include <gmock/gmock.h>

#include "tests/end_to_end/run_command.h"
#include "tests/support/namespaces.h"

namespace llmbench::test {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using testing::HasSubstr;

class FaultScenario : public RunCommand {
 protected:
  Finished run_fault(const std::string& name, const std::vector<std::string>& settings = {}) const {
    return run(fmt::format("{}/scenarios/faults/{}.yaml", LLMBENCH_SOURCE_DIR, name), settings);
  }

  json diagnosis_of(const std::string& name, const std::vector<std::string>& settings = {}) const {
    const Finished result = run_fault(name, settings);
    EXPECT_EQ(result.code, 3) << result.out << result.err;
    expect_analyze_agrees(3, result.out);
    return root_cause();
  }
};

TEST_F(FaultScenario, ASmallShmGivesTheSpaceNeededAndTheSizeToUse) {
  if (const char* reason = why_no_shm_size()) GTEST_SKIP() << reason;
  const json finding = diagnosis_of("shm-sigbus");
  EXPECT_EQ(finding["kind"], "shm_exhausted");
  EXPECT_EQ(finding["cause"]["signal"], SIGBUS);
  EXPECT_EQ(finding["shm"]["capacity_bytes"], 1 << 20);
  EXPECT_LT(finding["shm"]["free_bytes"], 1 << 20) << "no sample need catch it quite full";
  EXPECT_GT(finding["shm"]["needed_bytes"], 1 << 20);
  EXPECT_THAT(finding["advice"].get<std::string>(), HasSubstr("--shm-size=1g"));

  std::filesystem::remove_all(out);
  EXPECT_EQ(run_fault("shm-sigbus", {"server.shm_size=1g"}).code, 0) << "the advice must work";
}

TEST_F(FaultScenario, AShmTooSmallToStartInIsDiagnosedToo) {
  if (const char* reason = why_no_shm_size()) GTEST_SKIP() << reason;
  EXPECT_EQ(diagnosis_of("shm-sigbus", {"server.shm_size=64KiB"})["kind"], "shm_exhausted");
}

TEST_F(FaultScenario, TheRankThatStillReadsStdinIsNamedWithItsLine) {
  const json finding = diagnosis_of("stdin-prompt");
  EXPECT_EQ(finding["kind"], "missing_rank");
  ASSERT_EQ(finding["culprits"].size(), 1);
  EXPECT_EQ(finding["cause"]["kind"], "stdin_read");
  EXPECT_EQ(finding["cause"]["pid"], report()["ranks"][finding["culprits"][0].get<int>()]["pid"]);
  EXPECT_THAT(source_at(finding["cause"]["site"]), HasSubstr("getchar()"));
}

TEST_F(FaultScenario, ThePenaltyKernelAndItsTriggerAreNamed) {
  const json finding = diagnosis_of("penalty-hang");
  EXPECT_EQ(finding["kind"], "kernel_stall");
  EXPECT_EQ(finding["culprits"], json::array({1}));
  EXPECT_EQ(finding["kernel"], "apply_penalties");
  EXPECT_EQ(
      finding["trigger"],
      json::parse(
          R"({"params": {"repetition_penalty": 1.5}, "concurrency": 12, "concurrency_passed": 11})"));
}

TEST_F(FaultScenario, ASlowRankIsNotedAndPasses) {
  EXPECT_EQ(run_fault("slow-rank",
                      {"server.engine.tp=2", "server.engine.fault=slow_rank:rank=1,delay=200ms",
                       "stages.0.requests=4", "workload.output_tokens=8"})
                .code,
            0);
  EXPECT_THAT(report()["notes"].dump(), HasSubstr("Rank 1 is a straggler"));
}

TEST_F(FaultScenario, ALeakOfCommunicatorsGivesItsRateAndItsLine) {
  const json finding = diagnosis_of("leak-communicators", {"workload.output_tokens=2"});
  EXPECT_EQ(finding["resource"], "communicators");
  EXPECT_NEAR(finding["per_request"], 1, 0.05);
  EXPECT_THAT(source_at(finding["site"]), ContainsRegex("[iI]nit_?[rR]ank|[cC]ommunicator"));
}

TEST_F(FaultScenario, ALeakThatRanOutIsTheRootCauseOfTheStall) {
  const json finding =
      diagnosis_of("leak-kv", {"stages.0.requests=600", "workload.output_tokens=4"});
  EXPECT_EQ(finding["resource"], "kv_blocks");
  EXPECT_NEAR(finding["per_request"], 1, 0.1);
  EXPECT_NEAR(finding["exhausted_at_request"], report()["stages"][0]["requests"]["completed"], 50);
  EXPECT_EQ(report()["findings"].at(1)["kind"], "host_stall");
}

class UnreadPipe : public FaultScenario, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Users, UnreadPipe, testing::Values(10, 50, 100));

TEST_P(UnreadPipe, HangsWhereAShorterRunPredicted) {
  const std::string users = fmt::format("stages.0.concurrency={}", GetParam());
  const json leak = diagnosis_of("unread-pipe", {users, "stages.0.requests=300"});
  EXPECT_EQ(leak["kind"], "leak");
  EXPECT_EQ(leak["resource"], "pipe");

  std::filesystem::remove_all(out);
  const json stall = diagnosis_of("unread-pipe", {users});
  EXPECT_EQ(stall["kind"], "host_stall");
  EXPECT_EQ(stall["cause"]["kind"], "pipe_full");
  EXPECT_THAT(stall["evidence"].dump(), ContainsRegex("written by llmbench.*read by sleep"));
  const double served = report()["stages"][0]["requests"]["completed"];
  EXPECT_NEAR(served, 900, 10);
  EXPECT_NEAR(leak["exhausted_at_request"], served, served / 10);
}

class StoppedRank : public RunCommand, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Rank, StoppedRank, testing::Values(0, 2));

TEST_P(StoppedRank, IsBlamedWhereverItFroze) {
  const std::vector<pid_t> pids = start_long_run("2s");
  kill(pids.at(GetParam()), SIGSTOP);
  EXPECT_EQ(running->wait(), 3);
  EXPECT_EQ(root_cause()["culprits"], json::array({GetParam()}));
  EXPECT_EQ(root_cause()["cause"]["kind"], "stopped");
}

class SnapshotCommand : public WithRunFolder {};

TEST_F(SnapshotCommand, FindsTheBlockedWriterOfAJobThatThenCarriesOn) {
  const std::string go = scratch / "go";
  ASSERT_EQ(mkfifo(go.c_str(), 0600), 0);
  Process job(
      {"sh", "-c", R"(head -c 200000 /dev/zero | { echo started; read _ < "$0"; wc -c; })", go});
  ASSERT_TRUE(eventually([&] { return !job.out().empty(); }));
  const Finished result =
      run_llmbench({"snapshot", "--pid", std::to_string(job.pid()), "--out", out});
  EXPECT_EQ(result.code, 3) << result.out << result.err;
  EXPECT_EQ(root_cause()["cause"]["kind"], "pipe_full");
  EXPECT_THAT(root_cause()["summary"].get<std::string>(), HasSubstr("head (pid "));
  EXPECT_EQ(run_llmbench({"analyze", out, "--format", "json"}).out, read_file(out / "report.json"));

  std::ofstream(go) << "\n";
  EXPECT_EQ(job.wait(), 0);
  EXPECT_EQ(job.out(), "started\n200000\n");
}

TEST_F(SnapshotCommand, NeverPassesAJobAndRefusesAPidThatIsNone) {
  Process job({"sleep", "300"});
  const std::string pid = std::to_string(job.pid());
  EXPECT_EQ(run_llmbench({"snapshot", "--pid", pid, "--out", out}).code, 4);
  job.signal(SIGKILL);
  job.wait();
  const Finished gone = run_llmbench({"snapshot", "--pid", pid});
  EXPECT_EQ(gone.code, 2);
  EXPECT_THAT(gone.err, HasSubstr("no process with pid " + pid));
}

}  // namespace
}  // namespace llmbench::test
