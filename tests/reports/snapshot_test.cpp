#include "reports/render/snapshot.h"

#include <gmock/gmock.h>

#include "reports/readers/snapshot_file.h"
#include "tests/support/files.h"

namespace llmbench::reports {
namespace {

using namespace testing;

Snapshot three_ranks() {
  const ThreadSnapshot idle{.name = "pool",
                            .state = 'S',
                            .call = SystemCall{"futex", Waiting::for_futex},
                            .native = {{"wait", "", 0, "/lib/libc.so.6", 0x10}}};
  Snapshot snapshot{.host = "node", .interval_ns = 500'000'000, .missing = {"Nothing\x1b[2J."}};
  for (const int rank : {0, 1, 2}) {
    ProcessSnapshot process{
        .pid = 100 + rank, .name = "serve.py", .rank = rank, .threads = {idle, idle, idle}};
    process.threads[0].tid = process.pid;
    process.threads[0].python = {{"forward", "/srv/model.py", 88}};
    snapshot.processes.push_back(process);
  }
  ThreadSnapshot& odd = snapshot.processes[1].threads[0];
  odd.call = {"read",
              Waiting::to_read,
              {{0, Descriptor::Kind::pipe, "pipe:[7]", false, true,
                Pipe{0, 65536, {{99, "torchrun", 5, false}}}}}};
  odd.python = {{"ask", "/srv/serve.py", 61}};
  return snapshot;
}

TEST(SnapshotText, MergesWhatIsAlike) {
  EXPECT_EQ(render_snapshot(three_ranks()), R"(3 processes on node, seen twice, 0.5 s apart

serve.py, rank 0 (pid 100)
and likewise rank 2 (pid 102)
  main thread: waiting in futex; it never woke
      wait, libc.so.6+0x10
    Python:
      forward, model.py:88
  2 threads (pool): idle in libraries

serve.py, rank 1 (pid 101)
  main thread: waiting in read on standard input (pipe:[7]); it never woke
    The pipe holds 0 of 65,536 bytes, and is open for writing in torchrun (pid 99).
      wait, libc.so.6+0x10
    Python:
      ask, serve.py:61
  2 threads (pool): idle in libraries

Not seen:
  Nothing\x1b[2J.
)");
}

TEST(SnapshotFile, ComesBackAsItWasWritten) {
  const test::TempDir folder;
  std::vector<std::string> notes;
  EXPECT_FALSE(read_snapshot(folder / "first.json", notes));
  write_snapshot(folder / "first.json", three_ranks());
  const Snapshot read = read_snapshot(folder / "first.json", notes).value();
  write_snapshot(folder / "second.json", read);
  EXPECT_EQ(test::read_file(folder / "second.json"), test::read_file(folder / "first.json"));
  EXPECT_EQ(render_snapshot(read), render_snapshot(three_ranks()));
  EXPECT_THAT(notes, IsEmpty());
}

TEST(SnapshotFile, DamageGivesANote) {
  const test::TempDir folder;
  const std::string start = R"({"format": "llmbench-snapshot", "version": )";
  for (const std::string& text :
       {std::string(), std::string("[]"), start, start + "2}", start + R"(1, "processes": 3})",
        start + R"(1, "processes": [{"pid": 1e99}]})", std::string(100'000, '[')}) {
    std::vector<std::string> notes;
    EXPECT_FALSE(read_snapshot(folder.write("snapshot.json", text), notes));
    EXPECT_THAT(notes, ElementsAre(StartsWith("snapshot.json was ignored: ")));
  }
}

}  // namespace
}  // namespace llmbench::reports
