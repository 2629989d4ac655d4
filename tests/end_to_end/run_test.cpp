#include <csignal>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/end_to_end/run_command.h"
#include "tests/support/socket.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::EndsWith;
using testing::HasSubstr;

const std::string mismatched = LLMBENCH_SOURCE_DIR "/scenarios/faults/mismatched-broadcast.yaml";

class HealthyRun : public RunCommand, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Ranks, HealthyRun, testing::Values(1, 2, 4));

TEST_P(HealthyRun, Passes) {
  const Finished result =
      run(concurrency, {fmt::format("server.engine.tp={}", GetParam()), "stages.0.requests=16"});
  ASSERT_EQ(result.code, 0) << result.out << result.err;
  EXPECT_THAT(result.out, testing::AllOf(HasSubstr("16 users"), EndsWith("\npass\n")));
  const json saved = report();
  EXPECT_EQ(saved["verdict"], "pass");
  EXPECT_EQ(saved["findings"], json::array());
  EXPECT_EQ(saved["notes"], json::array());
  ASSERT_EQ(saved["stages"].size(), 3);
  for (const json& stage : saved["stages"]) {
    EXPECT_EQ(stage["requests"]["completed"], 16);
    EXPECT_EQ(stage["output_tokens"], 16 * 32);
    EXPECT_GT(stage["e2e_ms"]["p50"], stage["ttft_ms"]["p50"]);
  }
  ASSERT_EQ(saved["ranks"].size(), GetParam());
  for (const json& rank : saved["ranks"]) {
    EXPECT_EQ(rank["collectives"], saved["ranks"][0]["collectives"]);
    EXPECT_FALSE(is_running(rank["pid"]));
  }
  expect_analyze_agrees(0, result.out);
}

struct Plant {
  const char* fault;
  const char* kind;
  const char* usual_call;  // as the engine's source spells them
  const char* odd_call;
};

class PlantedFault : public RunCommand,
                     public testing::WithParamInterface<std::tuple<Plant, std::pair<int, int>>> {};

std::string name_of_case(const testing::TestParamInfo<PlantedFault::ParamType>& test) {
  const auto [rank, ranks] = std::get<1>(test.param);
  return fmt::format("{}_on_{}_of_{}", std::get<0>(test.param).fault, rank, ranks);
}

INSTANTIATE_TEST_SUITE_P(
    EachKindOnEachRank, PlantedFault,
    testing::Combine(
        testing::Values(Plant{"wrong_op", "op_mismatch", "all_reduce", "broadcast"},
                        Plant{"skip_call", "op_mismatch", "all_reduce", "all_gather"},
                        Plant{"wrong_size", "size_mismatch", "all_reduce", "all_reduce"},
                        Plant{"wrong_dtype", "dtype_mismatch", "all_reduce", "all_reduce"},
                        Plant{"wrong_root", "root_mismatch", "broadcast", "broadcast"},
                        Plant{"wrong_reduce_op", "reduce_op_mismatch", "all_reduce", "all_reduce"}),
        testing::Values(std::pair(0, 2), std::pair(1, 2), std::pair(0, 4), std::pair(1, 4),
                        std::pair(2, 4), std::pair(3, 4))),
    name_of_case);

TEST_P(PlantedFault, HangsAndIsNamed) {
  const Plant plant = std::get<0>(GetParam());
  const auto [rank, ranks] = std::get<1>(GetParam());
  const Finished result =
      run(mismatched, {fmt::format("server.engine.tp={}", ranks), "watchdog.stall=1h",
                       fmt::format("server.engine.fault={}:rank={},request=3", plant.fault, rank)});
  ASSERT_EQ(result.code, 3) << result.out << result.err;
  const json finding = root_cause();
  EXPECT_EQ(finding["kind"], plant.kind);
  EXPECT_EQ(finding["culprits"], json::array({rank}));
  EXPECT_EQ(finding["requests_in_flight"], json::array({3}));
  EXPECT_EQ(report()["stages"][0]["requests"]["hung"], 1);

  // A step is 12 collectives. Three warm the engine up, and each request takes 16.
  const std::map<std::string, int> place_in_step{{"skip_call", 11}, {"wrong_root", 13}};
  EXPECT_EQ(finding["seq"],
            12 * (3 + 2 * 16) +
                (place_in_step.contains(plant.fault) ? place_in_step.at(plant.fault) : 4));
  EXPECT_THAT(source_at(finding["calls"][0]["site"]),
              HasSubstr(fmt::format("group_.{}(", plant.usual_call)));
  EXPECT_THAT(source_at(finding["calls"][1]["site"]),
              HasSubstr(fmt::format("group_.{}(", plant.odd_call)));
}

TEST_F(RunCommand, TheMismatchedBroadcastReadsAsPromised) {
  const Finished result = run(mismatched);
  EXPECT_EQ(result.code, 3);
  for (const char* part :
       {"fault: op_mismatch at collective 2,152 of communicator 0 (4 ranks)",
        "Rank 2 called Broadcast where ranks 0, 1 and 3 called AllReduce.",
        "in attention, decoder.cpp:", "in follow, runner.cpp:", "In flight: request 12"}) {
    EXPECT_THAT(result.out, HasSubstr(part));
  }
  EXPECT_EQ(root_cause()["calls"][0]["range"], "attention");
  expect_analyze_agrees(3, result.out);

  // Source lines come from the folder, and not from this machine's programs.
  std::string symbols = read_file(out / "traces" / "symbols.json");
  for (size_t at = 0; (at = symbols.find("\"follow\"")) != std::string::npos;)
    symbols.replace(at, 8, "\"stored\"");
  scratch.write(out / "traces" / "symbols.json", symbols);
  EXPECT_THAT(run_llmbench({"analyze", out}).out, HasSubstr("in stored, runner.cpp:"));
}

TEST_F(RunCommand, AMismatchThatDoesNotHangIsStillAFault) {
  const Finished result =
      run(mismatched,
          {"server.env.HOSTCCL_ON_MISMATCH=corrupt", "watchdog.stall=60s",
           "server.engine.fault=wrong_reduce_op:rank=3,request=2", "stages.0.requests=10000000"});
  EXPECT_EQ(result.code, 3);
  EXPECT_EQ(root_cause()["culprits"], json::array({3}));
  EXPECT_GE(report()["stages"][0]["requests"]["completed"], 1);
  EXPECT_EQ(report()["stages"][0]["finished"], false) << "the rest would have taken hours";
}

TEST_F(RunCommand, UntracedAHangIsSeenButNotExplained) {
  EXPECT_EQ(run(mismatched, {"trace=false", "watchdog.stall=1s"}).code, 3);
  EXPECT_EQ(root_cause()["kind"], "host_stall");
  EXPECT_TRUE(trace::list_traces(out / "traces").empty());
}

TEST_F(RunCommand, KeepsEveryCallOnRequestAndDrivesOpenLoopCompletions) {
  const Finished result =
      run(concurrency, {"trace.keep=all", "api.kind=openai-completions",
                        "stages=[{rate: 50, arrival: constant, duration: 200ms}]"});
  EXPECT_EQ(result.code, 0) << result.err;
  EXPECT_EQ(report()["stages"][0]["requests"]["completed"], 10);
  EXPECT_NE(
      trace::peek_header(trace::list_traces(out / "traces").at(0))->flags & trace::flag::keeps_all,
      0);
}

TEST_F(RunCommand, AMissedGateIsARegression) {
  // A gate on anything else is excused when the machine is too busy to send on time.
  const Finished result =
      run(concurrency, {"stages=[{requests: 2}]", "gates=[requests.failed > 0]"});
  EXPECT_EQ(result.code, 1);
  EXPECT_THAT(result.out,
              testing::AllOf(HasSubstr("MISSED: 0 in stage 1"), EndsWith("\nregression\n")));
}

TEST_F(RunCommand, CtrlCReportsWhatRanAndEndsTheRanks) {
  const std::vector<pid_t> ranks = start_long_run();
  kill(-running->pid(), SIGINT);
  EXPECT_EQ(running->wait(), 130);
  EXPECT_THAT(running->out(), HasSubstr("interrupted"));
  EXPECT_EQ(report()["verdict"], "inconclusive");
  EXPECT_GT(report()["stages"][0]["requests"]["completed"], 0);
  EXPECT_TRUE(std::ranges::none_of(ranks, is_running));
}

TEST_F(RunCommand, SigkillLeavesNoRankNotEvenAStoppedOneAndAFolderThatAnalyses) {
  const std::vector<pid_t> ranks = start_long_run();
  const std::string maps = read_file(fmt::format("/proc/{}/maps", ranks[0]));
  EXPECT_THAT(maps, testing::ContainsRegex("/dev/shm/#[0-9]+ \\(deleted\\)"))
      << "so no segment can be left";
  kill(ranks[1], SIGSTOP);
  kill(-running->pid(), SIGKILL);
  EXPECT_TRUE(eventually([&] { return std::ranges::none_of(ranks, is_running); }));
  const Finished after = run_llmbench({"analyze", out});
  EXPECT_EQ(after.code, 4);
  EXPECT_THAT(after.out, HasSubstr("no recorded end"));
}

TEST_F(RunCommand, AKilledRankIsNamed) {
  for (const auto [victim, signal] : {std::array{0, SIGKILL}, {2, SIGKILL}, {0, SIGTERM}}) {
    fs::remove_all(out);
    kill(start_long_run().at(victim), signal);
    EXPECT_EQ(running->wait(), 3);
    EXPECT_EQ(root_cause()["kind"], "dead_rank");
    EXPECT_EQ(root_cause()["culprits"], json::array({victim})) << running->out();
    EXPECT_EQ(root_cause().contains("cause"), signal == SIGKILL);
  }
}

TEST_F(RunCommand, AServerThatFailsToStartIsReportedWithItsOutput) {
  const Finished result = run_text(R"(
server: {command: [sh, -c, 'echo "no GPU on $0 for $WHO" >&2; exit 7', "{port}"], env: {WHO: me}}
stages: [{requests: 1}])");
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(result.err,
              testing::ContainsRegex("exited with status 7.*\n +no GPU on [0-9]+ for me"));
  EXPECT_EQ(result.out, "");
}

TEST_F(RunCommand, AServerThatNeverListensTimesOutAndEvenItsDaemonsAreEnded) {
  const Finished result = run_text(fmt::format(R"(
server:
  command: [sh, -c, 'setsid sleep 300 & echo $! > {}; wait', "{{port}}"]
  startup_timeout: 2s
stages: [{{requests: 1}}])",
                                               (scratch / "pid").string()));
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(result.err, HasSubstr("startup_timeout"));
  EXPECT_FALSE(is_running(std::stoi(read_file(scratch / "pid"))));
}

TEST_F(RunCommand, BadInputIsExit2WithItsCause) {
  const auto expect = [](const Finished& result, const char* cause) {
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, HasSubstr(cause));
  };
  expect(run_text("server: {engine: {}}\nstages:\n  - {concurency: 2, requests: 1}\n"),
         "scenario.yaml:3:");
  expect(run_llmbench({"run"}), "SCENARIO");
  expect(run_llmbench({"analyze", scratch / "absent"}), "no such file or folder");
  expect(run_llmbench({"dump", scratch.path()}), "not a run folder");
  expect(run_text("server: {command: [no-such-program, '{port}']}\nstages: [{requests: 1}]"),
         "cannot run no-such-program");
  scratch.write(out / "run.json", "kept");
  expect(run(concurrency), "already holds a run");
  EXPECT_EQ(read_file(out / "run.json"), "kept");
}

TEST_F(RunCommand, MoreUsersThanDescriptorsAreRefused) {
  const Finished result =
      run_program({"sh", "-c", R"(ulimit -n 100; exec "$@")", "sh", llmbench_program, "run",
                   concurrency, "--out", out, "--set", "stages.0.concurrency=50"});
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(result.err, HasSubstr("50 users need 114 descriptors"));
}

TEST_F(RunCommand, PingsAreNotProgressAndErrorsAreNotHangs) {
  const MockServer server([](Socket& client) {
    const std::string request = client.read_message();
    if (!request.starts_with("POST")) return client.write("HTTP/1.0 404 Not Found\r\n\r\n");
    if (request.find("\"refuse\"") != std::string::npos) {
      return client.write(
          "HTTP/1.0 429 Slow Down\r\n\r\n{\"error\": {\"message\": \"overloaded\"}}");
    }
    client.write("HTTP/1.0 200 OK\r\n\r\n");
    EXPECT_TRUE(eventually([&] { return !client.write_succeeds(": ping\n\n"); }));
  });
  const std::string scenario = scratch.write(
      "url.yaml",
      fmt::format("server: {{url: '{}'}}\nstages: [{{requests: 3}}]\nwatchdog: {{stall: 1s}}",
                  server.url()));
  EXPECT_EQ(run(scenario).code, 3);
  EXPECT_EQ(root_cause()["kind"], "host_stall");
  fs::remove_all(out);
  const Finished refused = run(scenario, {"workload.params.refuse=true"});
  EXPECT_EQ(refused.code, 1);
  EXPECT_THAT(refused.out, HasSubstr("3 requests failed (rejected): HTTP 429: overloaded"));
}

TEST_F(RunCommand, AnotherServerOnThePortIsNotMeasuredByMistake) {
  const MockServer server([](Socket& client) {
    client.read_message();
    client.write("HTTP/1.0 200 OK\r\n\r\n");
  });
  const Finished result = run_text(fmt::format(
      "server: {{command: [sleep, 300], url: '{}'}}\nstages: [{{requests: 1}}]", server.url()));
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(result.err, HasSubstr("another server already answers"));
}

TEST_F(RunCommand, ALauncherMayExitAndLeaveItsServerRunning) {
  const Finished result =
      run_text(fmt::format(R"(
server: {{command: [sh, -c, '"$0" serve --port {{port}} & until [ -s "$1" ]; do sleep 0.01; done', '{}', '{}']}}
stages: [{{duration: 1s}}])",
                           llmbench_program, (out / "requests.jsonl").string()));
  EXPECT_EQ(result.code, 0) << result.out << result.err;
}

TEST_F(RunCommand, ErrorRepliesAreNotProgress) {
  const MockServer server([](Socket& client) {
    const bool is_load = client.read_message().starts_with("POST");
    client.write(is_load ? "HTTP/1.0 504 Gateway Timeout\r\n\r\n"
                         : "HTTP/1.0 204 No Content\r\n\r\n");
  });
  EXPECT_EQ(
      run_text(
          fmt::format(
              "server: {{url: '{}'}}\nstages: [{{duration: 100s}}]\nwatchdog: {{stall: 300ms}}",
              server.url()))
          .code,
      3);
}

}  // namespace
}  // namespace llmbench::test
