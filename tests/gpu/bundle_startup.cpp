// The bundle starts on a machine that has nothing of ours. This needs no GPU.
#include <sstream>

#include <gmock/gmock.h>

#include "tests/support/namespaces.h"
#include "tests/support/process.h"

namespace llmbench::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using Arguments = std::vector<std::string>;

// For a mount namespace. It covers the system's copy of each bundled library, but for the few that
// the shell's own tools need, and then Python, the build tree and the sources.
constexpr const char* hide_our_dependencies = R"sh(
  bundle=$1 build=$2 sources=$3
  shift 3
  basic=$(ldd $(which ls sed awk mount))
  for library in $(ls "$bundle/lib/runtime"); do
    case $basic in *"$library"*) continue ;; esac
    for copy in $(/sbin/ldconfig -p | awk -v name="$library" '$1 == name { print $NF }'); do
      mount --bind /dev/null "$copy"
    done
  done
  if "$build/bin/llmbench" --version 2>/dev/null; then echo "nothing was hidden" >&2; exit 99; fi
  for python in $(which -a python3); do mount --bind /dev/null "$python"; done
  cd /
  mount -t tmpfs none "$build"
  mount -t tmpfs none "$sources"
  exec env -i PATH="$PATH" CUDA_VISIBLE_DEVICES= "$@")sh";

class Bundle : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directory(root.parent_path());
    const Finished unpacked = run_program(
        {"tar", "-xf", build_dir / "llmbench-gpu-check.tar.gz", "-C", root.parent_path()});
    ASSERT_EQ(unpacked.code, 0) << unpacked.err;
  }

  Finished gpu_check(Arguments arguments) const {
    arguments.insert(arguments.begin(), root / "gpu-check");
    return run_program(arguments, {{"CUDA_VISIBLE_DEVICES", ""}});
  }

  Finished on_bare_machine(const Arguments& command) const {
    Arguments all{
        "unshare",          "-Urm", "sh", "-ec", hide_our_dependencies, "sh", root, build_dir,
        LLMBENCH_SOURCE_DIR};
    all.insert(all.end(), command.begin(), command.end());
    return run_program(all);
  }

  TempDir scratch;
  const std::filesystem::path root = scratch / "some where" / "llmbench-gpu-check";
  const std::filesystem::path out = scratch / "the results";
};

TEST_F(Bundle, WorksOnABareMachineAndSaysThatItCheckedNothing) {
  if (const char* reason = why_no_mount_namespace()) GTEST_SKIP() << reason;
  const Finished checked = on_bare_machine({root / "gpu-check", "--out", out});
  EXPECT_EQ(checked.code, 4) << checked.err;
  EXPECT_THAT(checked.out, ContainsRegex("skipped .* Speed.Of7bAgainstMemoryBandwidth"));
  EXPECT_THAT(checked.out, ContainsRegex("\n0 passed, 0 failed and [1-9][0-9]+ skipped"));
  EXPECT_THAT(checked.out,
              ContainsRegex("SKIPPED: nothing was checked: (no NVIDIA driver|no GPU|this build)"));
  EXPECT_EQ(read_file(out / "summary.txt"), checked.out);

  const Finished diagnosed = on_bare_machine(
      {root / "bin/llmbench", "run", root / "checks/scenarios/faults/mismatched-broadcast.yaml",
       "--out", out / "run", "--set", "server.engine.device=cpu"});
  EXPECT_EQ(diagnosed.code, 3) << diagnosed.err;
  EXPECT_THAT(diagnosed.out, HasSubstr("op_mismatch"));
  EXPECT_THAT(diagnosed.out, ContainsRegex(R"(\.cpp:[0-9]+)"))
      << "source lines must survive packing";
}

TEST_F(Bundle, TakesOnlyTheRuntimesAndNvidiasLibrariesFromTheSystem) {
  std::vector<std::filesystem::path> files{root / "bin/llmbench", root / "checks/gpu_test"};
  for (const char* folder : {"lib/llmbench", "checks/programs"}) {
    for (const auto& entry : std::filesystem::directory_iterator(root / folder)) {
      // This one is loaded only under mpirun, and must use that machine's MPI.
      if (entry.path().filename() != "libhostccl_mpi.so") files.push_back(entry);
    }
  }
  constexpr const char* allowed =
      R"(vdso|ld-linux|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|cublas|cublasLt|nccl)\.so)";
  int bundled = 0;
  for (const std::filesystem::path& file : files) {
    const Finished listed = run_program({"ldd", file});
    if (listed.code != 0) continue;  // a script
    std::istringstream libraries(listed.out);
    for (std::string line; std::getline(libraries, line);) {
      if (line.find(root) != std::string::npos) {
        ++bundled;
        continue;
      }
      EXPECT_THAT(line, ContainsRegex(allowed)) << file;
    }
  }
  EXPECT_GT(bundled, 0);
}

TEST_F(Bundle, SelectsChecksByNameAndRefusesBadUsage) {
  const Finished listed = gpu_check({"--list", "PenaltyKernel", "-NoGraphs"});
  EXPECT_EQ(listed.out, "FoundingHang.PenaltyKernel/Graphs\n");

  const Finished misspelt = gpu_check({"--out", out, "Pennalty"});
  EXPECT_EQ(misspelt.code, 2);
  EXPECT_THAT(misspelt.err, HasSubstr("no check has such a name"));
  EXPECT_THAT(misspelt.out, Not(HasSubstr("PASSED")));
  EXPECT_THAT(gpu_check({"--out", out}).err, HasSubstr("is not empty"));
  EXPECT_EQ(gpu_check({"--time-limit", "soon"}).code, 2);
}

}  // namespace
}  // namespace llmbench::test
