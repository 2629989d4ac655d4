// `llmbench trace` over a job's whole life. tests/interop/test_production.py has real servers.

#include <csignal>
#include <fstream>

#include <gmock/gmock.h>

#include "reports/trace/reader.h"
#include "tests/end_to_end/run_folder.h"
#include "tests/support/namespaces.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;

const std::string job = build_dir / "tests" / "tracer" / "nccl_job";

class Supervision : public WithRunFolder {
 protected:
  std::vector<std::string> trace(std::vector<std::string> options,
                                 const std::vector<std::string>& command) const {
    options.insert(options.begin(), {llmbench_program, "trace", "--out", out});
    options.emplace_back("--");
    options.insert(options.end(), command.begin(), command.end());
    return options;
  }

  static bool says(const Process& process, const std::string& text) {
    return eventually([&] { return process.err().find(text) != std::string::npos; });
  }

  // Three ranks in one process, which wait for ever for their first order.
  std::vector<std::string> idle_job() const {
    return {"sh", "-c", R"(mkfifo "$1"; ORDERS="$1" exec "$0" idle)", job, scratch / "orders"};
  }

  static std::vector<fs::path> rings_in(const fs::path& base) {
    std::vector<fs::path> rings;
    std::error_code not_yet;
    for (const fs::path& folder : fs::directory_iterator(base, not_yet))
      std::ranges::copy(trace::list_traces(folder), std::back_inserter(rings));
    std::erase_if(rings, [](const fs::path& ring) {
      return trace::peek_header(ring).value_or(trace::Header{}).lanes[0].progress == 0;
    });
    return rings;
  }

  const fs::path local = scratch / "local";
};

TEST_F(Supervision, UnderSrunTheRingsAreLocalAndAreCopiedOutAtAFault) {
  fs::create_directory(local);
  Process process(trace({"--stall=1s"}, {job, "missing"}),
                  {{"SLURM_STEP_ID", "0"}, {"TMPDIR", local}});
  ASSERT_TRUE(says(process, "left running"));
  EXPECT_EQ(rings_in(local).size(), 1);
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait(), 3);
  EXPECT_TRUE(fs::is_empty(local));
  EXPECT_EQ(root_cause()["culprits"], json{2});
  EXPECT_EQ(run_llmbench({"analyze", out, "--format=json"}).out, read_file(out / "report.json"));
}

TEST_F(Supervision, ARestartBringsHomeTheRingsOfAKilledSupervisor) {
  {
    const Process killed(trace({"--rings", local}, idle_job()));
    ASSERT_TRUE(eventually([&] { return rings_in(local).size() == 1; }));
    EXPECT_THAT(trace::list_traces(out / "traces"), testing::IsEmpty());
  }
  ASSERT_TRUE(eventually([&] {
    return std::ranges::none_of(rings_in(local), [](const fs::path& ring) {
      return is_running(trace::peek_header(ring)->pid);
    });
  }));
  ASSERT_EQ(run_program(trace({"--rings", local}, {job, "healthy"})).code, 0);
  EXPECT_TRUE(fs::is_empty(local));
  EXPECT_EQ(trace::list_traces(fs::directory_iterator(out / "earlier")->path() / "traces").size(),
            1);
}

TEST_F(Supervision, ALauncherThatReplacesItsRanksHasRecovered) {
  const char* launcher = R"(echo hello | "$0" serve --interactive --tp=2 --fault=crash:rank=1
      mkfifo "$1"; exec "$0" serve --interactive --tp=2 <>"$1")";
  Process process(trace({"--stall=1h"}, {"sh", "-c", launcher, llmbench_program, scratch / "in"}));
  ASSERT_TRUE(says(process, "has recovered")) << process.err();
  const json incident = json::parse(read_file(out / "incidents/1/report.json"));
  EXPECT_EQ(incident["findings"][0]["kind"], "dead_rank");
  EXPECT_EQ(incident["findings"][0]["culprits"], json{1});
  process.signal(SIGTERM);
  EXPECT_NE(process.wait(), 3);
  EXPECT_EQ(report()["verdict"], "pass") << process.err();
  EXPECT_EQ(report()["ranks"].size(), 2);
}

TEST_F(Supervision, AFrontEndThatOutlivesItsRanksIsAFault) {
  const char* front_end =
      R"(echo hello | "$0" serve --interactive --tp=2 --fault=crash:rank=1; sleep 600)";
  const Finished result = run_program(
      trace({"--stall=1s", "--on-fault=kill"}, {"sh", "-c", front_end, llmbench_program}));
  EXPECT_EQ(result.code, 3);
  EXPECT_EQ(root_cause()["kind"], "dead_rank");
  EXPECT_EQ(root_cause()["culprits"], json{1});
}

TEST_F(Supervision, TheTerminationLogHasTheVerdictFirst) {
  const fs::path log = scratch / "termination-log";
  std::ofstream(log) << std::string(5000, 'x');
  EXPECT_EQ(
      run_program(trace({"--termination-log", log, "--on-fault=kill"}, {job, "wrong-size"})).code,
      3);
  EXPECT_THAT(read_file(log), testing::StartsWith("fault: size_mismatch"));
  EXPECT_THAT(read_file(log), testing::EndsWith(out.string() + '\n'));
}

TEST_F(Supervision, ATerminationLogThatIsTheCommandsOutputLosesNoneOfIt) {
  const Finished result = run_program(trace({"--termination-log", "/dev/stdout"}, {"echo", "hi"}));
  EXPECT_THAT(result.out, testing::StartsWith("hi\ninconclusive\n"));
}

TEST_F(Supervision, AKeyInTheNameOfAnOpenFileIsHidden) {
  const std::string key = "hf_Zq81LmXw02PbT7vRk4Ys";
  const char* script = R"(mkfifo "$0/$HF_TOKEN"; exec 3<>"$0/$HF_TOKEN"; echo up; read x <&3)";
  Process process(trace({}, {"sh", "-c", script, scratch.path()}), {{"HF_TOKEN", key}});
  ASSERT_TRUE(eventually([&] { return !process.out().empty(); }));
  process.signal(SIGTERM);
  process.wait();
  EXPECT_THAT(read_file(out / "snapshot.json"), HasSubstr(scratch / std::string(key.size(), '*')));
}

TEST_F(Supervision, SigtermAfterAReloadStillFindsAHang) {
  const char* deaf = R"(trap "" HUP; exec "$0" missing)";
  Process process(trace({"--stall=1h", "--rings", local}, {"sh", "-c", deaf, job}));
  ASSERT_TRUE(eventually([&] { return rings_in(local).size() == 1; }));
  process.signal(SIGHUP);
  ASSERT_TRUE(eventually(
      [&] { return read_file(out / "events.jsonl").find("interrupted") != std::string::npos; }));
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait(), 3);
  EXPECT_EQ(root_cause()["culprits"], json{2});
}

TEST_F(Supervision, AFullDiskHidesNoHangAndStopsNoStart) {
  if (const char* reason = why_no_mount_namespace()) GTEST_SKIP() << reason;
  const char* script = R"sh(mount -t tmpfs -o size=120m tmpfs "$2" && cd "$2" || exit
      "$0" trace --out run --stall 3s --on-fault kill -- "$1" missing &
      until [ "$(du -sm run | cut -f 1)" -ge 74 ]; do :; done
      cat /dev/zero >filler; wait; cat run/report.json
      cat /dev/zero >>filler; TMPDIR="$3" "$0" trace --out run -- echo ran >&2)sh";
  fs::create_directory(local);
  fs::create_directory(out);
  const Finished result = run_program({"unshare", "--map-root-user", "--mount", "sh", "-c", script,
                                       llmbench_program, job, out, local});
  EXPECT_EQ(json::parse(result.out)["findings"][0]["culprits"], json{2});
  EXPECT_THAT(result.err, HasSubstr("is full"));
  EXPECT_THAT(result.err, HasSubstr("\nran\n"));
}

TEST_F(Supervision, AnOptionThatCannotBeMetStartsNothing) {
  const fs::path started = scratch / "started";
  for (const auto& [option, value, cause] :
       {std::tuple{"--termination-log", "/proc/nowhere/log", "cannot write /proc/nowhere/log"},
        {"--rings", "/proc/nowhere", "cannot create a folder in /proc/nowhere"},
        {"--listen", "eighty", "eighty"},
        {"--metrics", "ftp://127.0.0.1/", "must start with http"},
        {"--max-disk", "lots", "expected a size"},
        {"--keep=all", "--max-disk=1G", "cannot go with --max-disk"}}) {
    const Finished result = run_program(trace({option, value}, {"touch", started}));
    EXPECT_EQ(result.code, 2) << option;
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
  EXPECT_FALSE(fs::exists(started));
  EXPECT_FALSE(fs::exists(out));
}

TEST_F(Supervision, TheCommandCarriesOnWhenLlmbenchIsKilled) {
  Process process(trace({"--rings", local}, idle_job()));
  ASSERT_TRUE(eventually([&] { return rings_in(local).size() == 1; }));
  process.signal(SIGKILL);
  ASSERT_TRUE(eventually([&] { return !is_running(process.pid()); }));
  const fs::path ring = rings_in(local)[0];
  const uint64_t calls = trace::peek_header(ring)->lanes[0].calls;
  std::ofstream(scratch / "orders") << "go";
  EXPECT_TRUE(eventually([&] { return trace::peek_header(ring)->lanes[0].calls > calls; }));
}

}  // namespace
}  // namespace llmbench::test
