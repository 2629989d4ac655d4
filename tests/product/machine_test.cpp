// A machine that is short of something, and a user who is in a hurry.
#include <csignal>
#include <random>
#include <thread>

#include <gmock/gmock.h>

#include "tests/end_to_end/run_command.h"
#include "tests/support/namespaces.h"
#include "tests/support/sanitizer.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using testing::AnyOf;
using testing::ContainsRegex;
using testing::HasSubstr;

const std::string brief = "stages=[{concurrency: 2, requests: 4}]";
const std::string mismatch = LLMBENCH_SOURCE_DIR "/scenarios/faults/mismatched-broadcast.yaml";
const std::string nccl_job = build_dir / "tests/tracer/nccl_job";

class SmallDisk : public RunCommand {
 protected:
  void SetUp() override {
    if (const char* reason = why_no_mount_namespace()) GTEST_SKIP() << reason;
  }

  // The script starts on the disk. It has llmbench as $0, and the scenario as $1.
  Finished on_disk_of(const std::string& size, const std::string& script,
                      const std::string& scenario = concurrency) const {
    const std::string mount = fmt::format(
        R"(mkdir -p "$2" && mount -t tmpfs -o size={} tmpfs "$2" && cd "$2" || exit 99; )", size);
    return run_program(
        {"unshare", "-Urm", "sh", "-c", mount + script, llmbench_program, scenario, out});
  }
};

TEST_F(SmallDisk, ThatIsFullIsNamed) {
  const Finished result = on_disk_of("64k", R"(cat /dev/zero >filler; "$0" run "$1" --out run)");
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(result.err, ContainsRegex("llmbench: cannot .* run.*: No space left on device"));
}

TEST_F(SmallDisk, ThatFillsEndsTheRunAndKeepsWhatWasMeasured) {
  const Finished result = on_disk_of("80m", R"(
      "$0" run "$1" --out run --set 'stages=[{concurrency: 4, duration: 200s}]' &
      until [ -s run/requests.jsonl ]; do sleep 0.01; done
      cat /dev/zero >filler; wait $!; echo "run: $?" >&2
      "$0" analyze run --format json)");
  EXPECT_THAT(result.err,
              ContainsRegex("llmbench: cannot write .*: No space left on device. What was recorded "
                            "can be read with `llmbench analyze .*run.?`.\nrun: 2"));
  EXPECT_EQ(result.code, 4);
  EXPECT_GT(nlohmann::json::parse(result.out)["stages"][0]["requests"]["completed"], 0);
}

TEST_F(SmallDisk, WithNoRoomForTracesStillShowsAHangAndSaysWhatItLacked) {
  const Finished result =
      on_disk_of("4m", R"("$0" run "$1" --out run --set watchdog.stall=1s)", mismatch);
  EXPECT_EQ(result.code, 3) << result.err;
  EXPECT_THAT(result.out, HasSubstr("The tracer said: not tracing: cannot write"));
  EXPECT_THAT(result.out, testing::Not(HasSubstr("LD_PRELOAD")));
}

TEST_F(SmallDisk, ThatIsReadOnlyCanBeAnalysedButNotWritten) {
  const Finished result = on_disk_of("80m", fmt::format(R"(
      "$0" run "$1" --out run --set '{}' && mount -o remount,ro,bind "$2" || exit
      "$0" analyze run && "$0" dump run >/dev/null || exit
      "$0" run "$1"; echo "run: $?" >&2
      "$0" trace -- echo ran; echo "trace: $?" >&2)",
                                                        brief));
  EXPECT_EQ(result.code, 0) << result.err;
  for (const std::string command : {"run", "trace"})
    EXPECT_THAT(result.err, HasSubstr("Read-only file system\n" + command + ": 2"));
}

TEST_F(RunCommand, LocalhostNeedsNoHostsFile) {
  if (const char* reason = why_no_mount_namespace()) GTEST_SKIP() << reason;
  const fs::path knows_no_name = scratch.write("nsswitch.conf", "hosts: none\n");
  const std::vector<std::string> bare{
      "unshare",    "-Urm", "sh", "-c", R"(mount --bind "$0" /etc/nsswitch.conf && exec "$@")",
      knows_no_name};
  const auto there = [&](std::vector<std::string> argv) {
    argv.insert(argv.begin(), bare.begin(), bare.end());
    return argv;
  };
  ASSERT_EQ(run_program(there({"getent", "hosts", "localhost"})).code, 2);

  const Process server(there({llmbench_program, "serve", "--host=localhost", "--port=0"}));
  int port = 0;
  ASSERT_TRUE(eventually([&] {
    const std::string log = server.err();
    const size_t url = log.find("http://");
    if (url == std::string::npos || !log.ends_with('\n')) return false;
    port = std::stoi(log.substr(log.find(':', url + std::size("http:")) + 1));
    return true;
  })) << server.err();
  const Finished result =
      run_program(there({llmbench_program, "run", concurrency, "--out", out, "--set", brief,
                         "--set", fmt::format("server={{url: 'http://localhost:{}'}}", port)}));
  EXPECT_EQ(result.code, 0) << result.out << result.err;
}

TEST_F(RunCommand, WithFewDescriptorsACommandWorksOrSaysWhyNot) {
  if (has_address_sanitizer) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  ASSERT_EQ(run(concurrency, {brief}).code, 0);
  const fs::path again = scratch / "again";
  for (const int limit : {8, 12, 66}) {
    for (std::vector<std::string> argv : {std::vector<std::string>{"analyze", out},
                                          {"run", concurrency, "--set", brief, "--out", again},
                                          {"trace", "--out", again, "--", nccl_job, "healthy"}}) {
      SCOPED_TRACE(fmt::format("{} with {}", argv[0], limit));
      argv.insert(argv.begin(), {"prlimit", fmt::format("--nofile={}", limit), llmbench_program});
      fs::remove_all(again);
      const Finished result = run_program(argv);
      if (result.code == 0 && result.err.find("cannot") == std::string::npos) continue;
      EXPECT_LT(limit, 66) << result.out << result.err;
      EXPECT_EQ(result.code, 2) << result.out << result.err;
      EXPECT_THAT(result.err, AnyOf(HasSubstr("Too many open files"), HasSubstr("ulimit -n")));
    }
  }
}

// The sleep picks a moment. Nothing waits on it.
TEST_F(RunCommand, SigkillAtAnyMomentLeavesAFolderThatAnalyses) {
  std::mt19937 random(1);
  for (const char* milestone : {"run.json", "server.log", "requests.jsonl", "report.json"}) {
    for (const std::string& scenario : {concurrency, mismatch}) {
      const std::chrono::microseconds delay(random() % (1U << random() % 18));
      SCOPED_TRACE(fmt::format("{} µs after {} of {}", delay.count(), milestone, scenario));
      const fs::path folder = scratch / std::to_string(random());
      Process process({llmbench_program, "run", scenario, "--out", folder, "--set",
                       "stages=[{requests: 12, output_tokens: 4}]"});
      ASSERT_TRUE(eventually([&] { return !read_file(folder / milestone).empty(); }));
      std::this_thread::sleep_for(delay);
      process.signal(SIGKILL);
      process.wait();
      for (const fs::path& file : trace::list_traces(folder / "traces")) {
        const auto header = trace::peek_header(file);
        EXPECT_TRUE(!header || eventually([&] { return !is_running(header->pid); }));
      }
      const Finished after = run_llmbench({"analyze", folder});
      EXPECT_THAT(after.code, AnyOf(4, scenario == mismatch ? 3 : 0)) << after.out << after.err;
    }
  }
}

TEST_F(RunCommand, SigkillOfTraceAtAnyMomentLeavesAFolderThatAnalyses) {
  std::mt19937 random(2);
  for (int round = 0; round < 8; ++round) {
    const std::chrono::microseconds delay(random() % (1U << (4 + 2 * round)));
    SCOPED_TRACE(fmt::format("after {} µs", delay.count()));
    const fs::path folder = scratch / std::to_string(round);
    Process process({llmbench_program, "trace", "--out", folder, "--", nccl_job, "healthy"});
    ASSERT_TRUE(eventually([&] { return !read_file(folder / "run.json").empty(); }));
    std::this_thread::sleep_for(delay);
    process.signal(SIGKILL);
    process.wait();
    const Finished after = run_llmbench({"analyze", folder});
    EXPECT_THAT(after.code, AnyOf(0, 4)) << after.out << after.err;
  }
}

TEST_F(RunCommand, TwoAtOnceGetAFolderEach) {
  const std::vector<std::string> argv{"env", "-C",        scratch.path(), llmbench_program,
                                      "run", concurrency, "--set",        brief};
  Process first(argv);
  Process second(argv);
  EXPECT_EQ(std::pair(first.wait(), second.wait()), std::pair(0, 0)) << first.out() << second.out();
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "llmbench-runs"), {}), 2);
}

TEST_F(RunCommand, OfTwoForOneFolderOneIsRefused) {
  Process first(command(concurrency, {brief}));
  Process second(command(concurrency, {brief}));
  EXPECT_THAT((std::array{first.wait(), second.wait()}), testing::UnorderedElementsAre(0, 2));
  EXPECT_THAT(first.err() + second.err(), HasSubstr("already holds a run"));
  expect_analyze_agrees(0, first.out() + second.out());
}

}  // namespace
}  // namespace llmbench::test
