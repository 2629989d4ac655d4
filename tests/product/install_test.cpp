// What `make install` leaves, and how the program presents itself.
#include <unistd.h>

#include <future>

#include <gmock/gmock.h>

#include "tests/end_to_end/run_folder.h"
#include "tests/support/refuse_ptrace.h"
#include "tests/support/sanitizer.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

// What Bash would offer for the last of the words.
Words offered_for(const Words& words) {
  const char* script = R"(source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
      _llmbench "$1"; echo "${COMPREPLY[@]}")";
  const std::string completion = LLMBENCH_SOURCE_DIR "/tools/llmbench/completions/llmbench.bash";
  Words command{"bash", "-c", script, completion, llmbench_program};
  command.insert(command.end(), words.begin(), words.end());
  std::istringstream out(run_program(command).out);
  return {std::istream_iterator<std::string>(out), {}};
}

TEST(Completion, OffersCommandsFlagsAndChoicesAndLeavesFilesToTheShell) {
  EXPECT_THAT(offered_for({"d"}), ElementsAre("doctor", "dump"));
  EXPECT_THAT(offered_for({"--v"}), ElementsAre("--version"));
  EXPECT_THAT(offered_for({"run", "a.yaml", "--"}),
              ElementsAre("--help", "--out", "--repeat", "--set"));
  EXPECT_THAT(offered_for({"serve", "--share-gpu", "--device", ""}),
              ElementsAre("auto", "cpu", "cuda"));
  EXPECT_THAT(offered_for({"serve", "--share-gpu", "--dev"}), ElementsAre("--device"));
  EXPECT_THAT(offered_for({"analyze", "--format", "=", "js"}), ElementsAre("json", "jsonl"));
  for (const Words& words : {Words{"run", ""}, {"run", "--out", "-"}, {"trace", "--", "ls", "--"}})
    EXPECT_THAT(offered_for(words), testing::IsEmpty());
}

TEST(Help, HasAnExampleForEachCommand) {
  const Words commands = offered_for({""});
  EXPECT_GE(commands.size(), 10);
  for (const std::string& command : commands) {
    EXPECT_THAT(run_llmbench({command, "--help"}).out,
                testing::ContainsRegex("Example:\n  .*llmbench " + command));
  }
}

TEST(Version, NamesTheCommitAndTheBackEndsThatWereBuilt) {
  const std::string version = run_llmbench({"--version"}).out;
  EXPECT_THAT(version, testing::MatchesRegex("llmbench [0-9.]+\n"
                                             "commit: ([0-9a-f]{12,}(\\+changes)?|unknown)\n"
                                             "back ends: cpu, hostccl.*\n"));
  EXPECT_EQ(version.find("cuda") != std::string::npos,
            fs::exists(library_dir / "libllmbench_cuda.so"));
  EXPECT_EQ(version.find("mpi") != std::string::npos,
            fs::exists(library_dir / "libhostccl_mpi.so"));
}

class Installed : public WithRunFolder {
 protected:
  void SetUp() override {
    const Finished installed =
        run_program({"cmake", "--install", build_dir, "--prefix", scratch / "first"});
    ASSERT_EQ(installed.code, 0) << installed.err;
    fs::rename(scratch / "first", root);
  }

  const fs::path root = scratch / "l'été à $HOME";
};

TEST_F(Installed, HoldsWhatTheManualSays) {
  for (const char* file :
       {"lib/llmbench/libhostccl.so", "lib/llmbench/libllmbench_tracer.so",
        "lib/llmbench/python/llmbench_hook/__init__.py",
        "share/bash-completion/completions/llmbench", "share/zsh/site-functions/_llmbench",
        "share/fish/vendor_completions.d/llmbench.fish",
        "share/llmbench/schemas/scenario.schema.json", "share/llmbench/schemas/report.schema.json",
        "share/llmbench/scenarios/pytorch/server.py", "share/doc/llmbench/LICENSE",
        "share/doc/llmbench/docs/limits.md", "share/doc/llmbench/scenarios/concurrency.yaml",
        "share/doc/llmbench/docs/schemas/report.schema.json"})
    EXPECT_TRUE(fs::is_regular_file(root / file)) << file;
}

TEST_F(Installed, AsATarballNeedsOnlyTheCAndCppRuntimesOfUbuntu2204) {
  if (is_sanitized) GTEST_SKIP() << "a sanitized build is not shipped";
  const char* package = LLMBENCH_SOURCE_DIR "/tools/llmbench/package.sh";
  const char* script = R"(set -e; mkdir "$2/unpacked"; cd "$2/unpacked"
      tarball=$("$0" "$1" "$2"); tar -xf "$tarball" --strip-components 1
      bin/llmbench --version >&2; cat needs
      ldd bin/llmbench | awk '/=>/ && !/lib.runtime/ { print $1 }')";
  const Finished result = run_program({"bash", "-c", script, package, build_dir, root});
  ASSERT_EQ(result.code, 0) << result.err;
  const size_t first_line = result.out.find('\n') + 1;
  EXPECT_THAT(result.out.substr(first_line),
              testing::MatchesRegex("(lib(c|m|resolv|stdc\\+\\+|gcc_s)\\.so\\.[0-9]\n)+"));
  if (read_file("/etc/debian_version").starts_with("12.")) {
    EXPECT_EQ(result.out.substr(0, first_line), "GLIBC_2.34 and GLIBCXX_3.4.30\n");
  }
}

TEST_F(Installed, ExplainsAHangFromAnyPathToAnOrdinaryUserWhoMayNotTrace) {
  Words command{root / "bin/llmbench", "run",
                root / "share/llmbench/scenarios/faults/stdin-prompt.yaml", "--out", out};
  if (getuid() == 0) {
    fs::permissions(scratch.path(), fs::perms::all);
    command.insert(command.begin(),
                   {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"});
  }
  const Finished result = std::async(std::launch::async, [&] {
                            refuse_ptrace();
                            // LeakSanitizer needs ptrace.
                            return run_program(command, {{"LSAN_OPTIONS", "detect_leaks=0"}});
                          }).get();
  ASSERT_EQ(result.code, 3) << result.err;
  EXPECT_EQ(root_cause()["kind"], "missing_rank");
  EXPECT_EQ(root_cause()["cause"]["kind"], "stdin_read");
  EXPECT_THAT(result.out, HasSubstr("read_line, console.cpp:"));
}

}  // namespace
}  // namespace llmbench::test
