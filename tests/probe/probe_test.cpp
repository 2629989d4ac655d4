#include <arpa/inet.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "harness/probe/pipes.h"
#include "harness/probe/process.h"
#include "harness/probe/python_lines.h"
#include "harness/probe/snapshot.h"
#include "harness/probe/system_calls.h"
#include "harness/probe/thread_image.h"
#include "reports/render/snapshot.h"
#include "tests/probe/support.h"
#include "tests/support/namespaces.h"
#include "tests/support/refuse_ptrace.h"
#include "tests/support/socket.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;
using namespace reports;
using namespace testing;
using test::eventually;
using test::Process;

// "read_byte:52" for each frame in waiter.cpp that is not a part of the standard library.
std::vector<std::string> own_frames(const Stack& stack) {
  std::vector<std::string> frames;
  for (const Frame& frame : stack) {
    if (file_name(frame.file) == "waiter.cpp")
      frames.push_back(fmt::format("{}:{}", frame.function, frame.line));
  }
  return frames;
}

std::string marked(std::string_view function) {
  const std::string source = test::read_file(LLMBENCH_SOURCE_DIR "/tests/probe/waiter.cpp");
  const std::string before = source.substr(0, source.find(fmt::format("// in {}\n", function)));
  return fmt::format("{}:{}", function, std::ranges::count(before, '\n') + 1);
}

class Probe : public Test {
 protected:
  // In `script`, `w MODE` stands for the waiter.
  void start(std::string_view script, const std::filesystem::path& program = programs / "waiter") {
    job_.emplace(
        std::vector<std::string>{"sh", "-c",
                                 fmt::format(R"(w() {{ exec "$W" "$1" "$G"; }}; {})", script)},
        Process::Environment{{"W", program}, {"G", folder_ / "gate"}});
  }

  // The process that runs the waiter in this mode, once its main thread waits in this call.
  pid_t await(std::string_view mode, int64_t call) {
    pid_t found = 0;
    EXPECT_TRUE(eventually([&] {
      return std::ranges::any_of(descendants_of(job_->pid()), [&](pid_t pid) {
        found = pid;
        const auto entry = kernel_entry(pid, pid);
        const std::string line = read_proc(pid, "cmdline");
        const auto words = split_at(line, "\0"sv);
        // The loader makes the same calls, but does not sleep in them.

        return words.size() == 3 && words[1] == mode && entry && entry->call == call &&
               (call == SYS_clone || process_status(pid).value_or(ProcessStatus{}).state == 'S');
      });
    }));
    return found;
  }

  pid_t start_spinning(std::string_view mode) {
    start(fmt::format("w {}", mode));
    EXPECT_TRUE(eventually([&] { return job_->out() == "spinning\n"; }));
    return job_->pid();
  }

  const ProcessSnapshot& look_at(pid_t pid) {
    snapshot_ = take_snapshot(std::array{pid}, patient);
    return snapshot_.processes.at(0);
  }

  ThreadSnapshot main_thread(pid_t pid) { return look_at(pid).threads.at(0); }

  void expect_to_carry_on(std::string_view mode) {
    folder_.write("gate", "");
    EXPECT_EQ(job_->wait(), 0);
    EXPECT_THAT(job_->err(),
                AllOf(HasSubstr(fmt::format("{} ok", mode)), Not(HasSubstr("disturbed"))));
  }

  test::TempDir folder_;
  std::optional<Process> job_;
  Snapshot snapshot_;
};

TEST_F(Probe, ShowsAFullPipeAndWhoShouldReadIt) {
  start("w write | w drain");
  const pid_t writer = await("write", SYS_write);
  const pid_t reader = await("drain", SYS_clock_nanosleep);
  const ThreadSnapshot thread = main_thread(writer);

  EXPECT_FALSE(thread.woke);
  EXPECT_FALSE(thread.moved);
  EXPECT_EQ(thread.call.value().waiting, Waiting::to_write);
  const Pipe pipe = thread.call->descriptors.at(0).pipe.value();
  EXPECT_GT(pipe.level_bytes, 0);
  EXPECT_EQ(pipe.level_bytes, pipe.capacity_bytes);
  EXPECT_THAT(pipe.holders, IsSupersetOf({FieldsAre(writer, "waiter", 1, false),
                                          FieldsAre(reader, "waiter", 0, true)}));
  EXPECT_THAT(own_frames(thread.native), ElementsAre(marked("write_message"), marked("main")));
  EXPECT_THAT(snapshot_.missing, IsEmpty());
  EXPECT_THAT(render_snapshot(snapshot_), HasSubstr(fmt::format("waiter (pid {})", reader)));
  EXPECT_EQ(pipe_level(reader, 0).value().level_bytes, pipe.level_bytes);
  EXPECT_FALSE(pipe_level(reader, 2));
  expect_to_carry_on("drain");
}

class WaysToAwaitInput : public Probe, public WithParamInterface<std::pair<std::string, int>> {};
INSTANTIATE_TEST_SUITE_P(Probe, WaysToAwaitInput,
                         Values(std::pair{"read", SYS_read}, std::pair{"poll", SYS_poll},
                                std::pair{"select", SYS_pselect6},
                                std::pair{"epoll", SYS_epoll_wait},
                                std::pair{"terminal", SYS_read}),
                         [](const auto& each) { return each.param.first; });

TEST_P(WaysToAwaitInput, AllShowStandardInput) {
  const auto& [mode, number] = GetParam();
  start("w feed | w " + mode);
  const ThreadSnapshot thread = main_thread(await(mode, number));

  EXPECT_FALSE(thread.woke);
  EXPECT_EQ(thread.call.value().waiting,
            number == SYS_read ? Waiting::to_read : Waiting::for_event);
  ASSERT_EQ(thread.call->descriptors.size(), 1);
  EXPECT_TRUE(thread.call->descriptors[0].is_standard_input);
  EXPECT_EQ(thread.call->descriptors[0].kind,
            mode == "terminal" ? Descriptor::Kind::terminal : Descriptor::Kind::pipe);
  expect_to_carry_on(mode);
}

class Builds : public Probe, public WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(Probe, Builds, Values("waiter", "waiter_unoptimized"),
                         [](const auto& each) { return each.param; });

TEST_P(Builds, UnwindWithoutHaltingTheThread) {
  start("w feed | w read", programs / GetParam());
  const pid_t pid = await("read", SYS_read);
  const std::string switches = read_proc(pid, "status");
  EXPECT_THAT(own_frames(main_thread(pid).native),
              ElementsAre(marked("read_byte"), marked("read_below_alloca"), marked("main")));
  EXPECT_EQ(value_of(read_proc(pid, "status"), "voluntary_ctxt_switches:"),
            value_of(switches, "voluntary_ctxt_switches:"));
}

TEST_P(Builds, UnwindThroughASignalHandler) {
  start("w feed | w handler", programs / GetParam());
  EXPECT_THAT(own_frames(main_thread(await("handler", SYS_read)).native),
              IsSupersetOf({marked("read_byte"), marked("main")}));
  expect_to_carry_on("handler");
}

TEST_F(Probe, ResolvesAProgramThatWasDeleted) {
  std::filesystem::copy(programs / "waiter", folder_ / "copy");
  start("w feed | w read", folder_ / "copy");
  const pid_t pid = await("read", SYS_read);
  await("feed", SYS_clock_nanosleep);
  std::filesystem::remove(folder_ / "copy");
  EXPECT_THAT(own_frames(main_thread(pid).native), Contains(marked("read_byte")));
}

TEST_F(Probe, ResolvesAProgramInAnotherMountNamespace) {
  if (const char* reason = test::why_no_mount_namespace()) GTEST_SKIP() << reason;
  start(R"(w feed | unshare -Urm sh -c 'D="${G%/*}" && mount -t tmpfs none "$D" &&
           cp "$W" "$D/inside" && exec "$D/inside" read "$G"')");
  const pid_t pid = await("read", SYS_read);
  ASSERT_FALSE(exists(folder_ / "inside"));
  EXPECT_THAT(own_frames(main_thread(pid).native), Contains(marked("read_byte")));
}

TEST_F(Probe, NamesTheOwnerOfAMutex) {
  start("w mutex");
  const ProcessSnapshot process = look_at(await("mutex", SYS_futex));
  ASSERT_EQ(process.threads.size(), 2);
  EXPECT_EQ(process.threads[0].call.value().waiting, Waiting::for_futex);
  EXPECT_EQ(process.threads[0].call->mutex_owner, process.threads[1].tid);
  EXPECT_TRUE(process.threads[1].woke);
  expect_to_carry_on("mutex");
}

class FileLocks : public Probe, public WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(Probe, FileLocks, Values("flock", "fcntl", "ofd"),
                         [](const auto& each) { return each.param; });

TEST_P(FileLocks, NameTheirHolder) {
  start("w " + GetParam());
  const pid_t pid = await(GetParam(), GetParam() == "flock" ? SYS_flock : SYS_fcntl);
  const SystemCall call = main_thread(pid).call.value();
  EXPECT_EQ(call.waiting, Waiting::for_file_lock);
  EXPECT_EQ(call.lock_holder, children_of(pid).at(0));
  EXPECT_THAT(call.descriptors.at(0).target, EndsWith("gate.lock"));
  expect_to_carry_on(GetParam());
}

TEST_F(Probe, GivesSocketsAddresses) {
  start("w socket");
  const pid_t pid = await("socket", SYS_recvfrom);
  ASSERT_TRUE(eventually([&] {
    return kernel_entry(pid, threads_of(pid).at(1)).value_or(KernelEntry{}).call == SYS_accept;
  }));
  const ProcessSnapshot process = look_at(pid);
  const Descriptor connection = process.threads.at(0).call.value().descriptors.at(0);
  const Descriptor listener = process.threads.at(1).call.value().descriptors.at(0);
  EXPECT_TRUE(listener.listens);
  EXPECT_FALSE(connection.listens);
  ASSERT_THAT(listener.target, StartsWith("tcp 127.0.0.1:"));
  EXPECT_THAT(connection.target, EndsWith(" -> " + listener.target.substr(4)));
  expect_to_carry_on("socket");
}

TEST_F(Probe, SeesThroughACallThatWasRestarted) {
  start("w sleep | w poll");
  for (const auto& [pid, name] : {std::pair{await("sleep", SYS_clock_nanosleep), "nanosleep"},
                                  std::pair{await("poll", SYS_poll), "poll"}}) {
    kill(pid, SIGSTOP);
    ASSERT_TRUE(eventually([id = pid] { return state_of(id) == 'T'; }));
    kill(pid, SIGCONT);
    await(name == "poll"sv ? "poll" : "sleep", SYS_restart_syscall);
    EXPECT_THAT(main_thread(pid).call.value().name, EndsWith(name));
  }
}

TEST_F(Probe, UnwindsAThreadThatSpins) {
  const ThreadSnapshot thread = main_thread(start_spinning("spin"));
  EXPECT_EQ(thread.state, 'R');
  EXPECT_TRUE(thread.woke);
  EXPECT_GT(thread.cpu_share, 0);
  EXPECT_FALSE(thread.call);
  // A sample may fall where there is no way to unwind, or the thread may get no turn to halt.
  EXPECT_TRUE(eventually([&] {
    return Value(own_frames(main_thread(job_->pid()).native),
                 ElementsAre(StartsWith("spin:"), marked("main")));
  }));
  expect_to_carry_on("spin");
}

TEST_F(Probe, LeavesAStoppedProcessStopped) {
  const pid_t pid = start_spinning("spin");
  job_->signal(SIGSTOP);
  ASSERT_TRUE(eventually([&] {
    return std::ranges::all_of(threads_of(pid), [](pid_t tid) { return state_of(tid) == 'T'; });
  }));
  const ProcessSnapshot process = look_at(pid);
  EXPECT_TRUE(process.stopped);
  EXPECT_FALSE(process.threads.at(0).woke);
  EXPECT_THAT(process.threads[0].native, Not(IsEmpty()));

  // As if it had been stopped just after it was seen running.
  ProcessMemory memory(pid);
  EXPECT_EQ(images_of_running(std::array{pid}, memory, in_a_minute()).by_thread.size(), 1);
  EXPECT_TRUE(eventually([&] { return state_of(pid) == 'T'; }));
  job_->signal(SIGCONT);
  expect_to_carry_on("spin");
}

TEST_F(Probe, HaltingInterruptsNoCall) {
  const pid_t pid = start_spinning("churn");
  ProcessMemory memory(pid);
  for (int count = 0; count < 100; ++count)
    ASSERT_EQ(images_of_running(std::array{pid}, memory, std::chrono::steady_clock::now() + 5s)
                  .by_thread.size(),
              1);
  expect_to_carry_on("churn");
}

TEST_F(Probe, HaltingLosesNoSignal) {
  const pid_t pid = start_spinning("signals");
  int sent = 0;
  {
    const std::jthread sender([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && sent < 200'000)
        sent += tgkill(pid, pid, SIGRTMIN) == 0 ? 1 : 0;
    });
    ProcessMemory memory(pid);
    for (int count = 0; count < 200; ++count)
      images_of_running(std::array{pid}, memory, in_a_minute());
  }
  expect_to_carry_on("signals");
  EXPECT_THAT(job_->out(), EndsWith(fmt::format("\n{} signals\n", sent)));
}

TEST_F(Probe, DoesNotWaitForAThreadInUninterruptibleSleep) {
  start("w vfork");
  const pid_t pid = await("vfork", SYS_clone);
  EXPECT_EQ(main_thread(pid).state, 'D');

  // As if it had gone to sleep just after it was seen running.
  ProcessMemory memory(pid);
  EXPECT_THAT(
      images_of_running(std::array{pid}, memory, std::chrono::steady_clock::now() + 50ms).by_thread,
      IsEmpty());
  expect_to_carry_on("vfork");
}

TEST_F(Probe, HarmsNothingIfItIsKilled) {
  const pid_t pid = start_spinning("spin");
  for (int count = 0; count < 5; ++count) {
    const pid_t looker = fork();
    if (looker == 0) {
      for (ProcessMemory memory(pid);;) images_of_running(std::array{pid}, memory, in_a_minute());
    }
    EXPECT_TRUE(eventually(
        [&] { return leading_number(value_of(read_proc(pid, "status"), "TracerPid:")) > 0; }));
    kill(looker, SIGKILL);
    waitpid(looker, nullptr, 0);
  }
  expect_to_carry_on("spin");
}

TEST_F(Probe, GivesAnExitStatusAndLeavesItForTheParent) {
  Process exited({"sh", "-c", "exit 7"});
  Process killed({"sh", "-c", "kill -KILL $$"});
  ASSERT_TRUE(
      eventually([&] { return state_of(exited.pid()) == 'Z' && state_of(killed.pid()) == 'Z'; }));
  constexpr pid_t absent = 1 << 30;
  const Snapshot snapshot = take_snapshot(std::array{exited.pid(), absent, killed.pid()}, patient);
  ASSERT_EQ(snapshot.processes.size(), 2);
  EXPECT_EQ(snapshot.processes[0].exit_code, 7);
  EXPECT_EQ(snapshot.processes[1].exit_signal, SIGKILL);
  EXPECT_THAT(snapshot.missing, ElementsAre(HasSubstr(std::to_string(absent))));
  EXPECT_EQ(exited.wait(), 7);
}

TEST_F(Probe, LooksThroughAnotherThreadOnceTheMainOneHasExited) {
  start("w feed | w headless");
  pid_t pid = 0;
  ASSERT_TRUE(eventually([&] {
    return std::ranges::any_of(descendants_of(job_->pid()), [&](pid_t each) {
      const auto tids = threads_of(pid = each);
      return tids.size() == 2 && state_of(pid) == 'Z' && state_of(tids[1]) == 'S';
    });
  }));
  const ProcessSnapshot process = look_at(pid);
  EXPECT_FALSE(process.exit_code);
  EXPECT_TRUE(process.threads.at(1).call.value().descriptors.at(0).is_standard_input);
  EXPECT_THAT(own_frames(process.threads[1].native), Contains(marked("read_byte")));
}

TEST_F(Probe, SaysWhatItHadNoTimeFor) {
  start("w pool");
  const pid_t pid = await("pool", SYS_clock_nanosleep);
  EXPECT_THAT(take_snapshot(std::array{pid}, {.budget = 0ms}).missing,
              Contains(HasSubstr("Time ran out")));
  EXPECT_EQ(look_at(pid).threads.size(), 101);
  EXPECT_THAT(snapshot_.missing, IsEmpty());
}

// Filters and capabilities belong to a thread and to those that it starts.
Snapshot look_after(void (*restrict_thread)(), const std::vector<pid_t>& pids) {
  return std::async(std::launch::async,
                    [&] {
                      restrict_thread();
                      return take_snapshot(pids, patient);
                    })
      .get();
}

void drop_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(syscall(SYS_capset, &header, none.data()), 0);
}

TEST_F(Probe, LacksOnlyRunningThreadsStacksWhereThePtraceCallIsFiltered) {
  start("w spin & w feed | w read");
  const pid_t reader = await("read", SYS_read);
  ASSERT_TRUE(eventually([&] { return job_->out() == "spinning\n"; }));
  const Snapshot snapshot = look_after(test::refuse_ptrace, descendants_of(job_->pid()));
  const auto process = std::ranges::find(snapshot.processes, reader, &ProcessSnapshot::pid);
  ASSERT_NE(process, snapshot.processes.end());
  EXPECT_THAT(own_frames(process->threads.at(0).native), Contains(marked("read_byte")));
  EXPECT_THAT(snapshot.missing,
              ElementsAre(AllOf(HasSubstr("running threads"), HasSubstr("--cap-add SYS_PTRACE"))));
}

TEST_F(Probe, GivesStateAndCpuUseOfAProcessThatItMayNotTrace) {
  const Snapshot snapshot = look_after(drop_capabilities, {start_spinning("private")});
  const ProcessSnapshot& process = snapshot.processes.at(0);
  EXPECT_EQ(process.name, "waiter");
  EXPECT_EQ(process.threads.at(0).state, 'R');
  EXPECT_GT(process.cpu_share, 0);
  EXPECT_THAT(process.threads[0].native, IsEmpty());
  EXPECT_THAT(snapshot.missing,
              ElementsAre(AllOf(HasSubstr("no stacks"), HasSubstr("--cap-add SYS_PTRACE"))));
  expect_to_carry_on("private");
}

TEST_F(Probe, InfersCallsFromWhereTheKernelSleeps) {
  start("w feed | w read & w terminal & w write | w drain");
  const auto infer = [](pid_t pid) {
    DescriptorReader descriptors;
    return infer_call(pid, pid, descriptors);
  };
  const auto writing = infer(await("write", SYS_write));
  if (!writing || writing->name == "pipe_wait") GTEST_SKIP() << "this kernel's wchan does not tell";
  EXPECT_EQ(writing->waiting, Waiting::to_write);
  EXPECT_EQ(writing->descriptors.at(0).fd, 1);
  for (const std::string_view mode : {"read", "terminal"}) {
    const SystemCall reading = infer(await(mode, SYS_read)).value();
    EXPECT_EQ(reading.waiting, Waiting::to_read);
    EXPECT_TRUE(reading.descriptors.at(0).is_standard_input);
  }
}

TEST_F(Probe, FindsTheJobOfARank) {
  const auto launcher = folder_.write("launch.sh", R"(
    RANK=0 "$W" sleep "$G" & RANK=1 sh -c '"$W" feed "$G"; exit' & wait)");
  start(fmt::format("w drain & sh '{}' --token=secret; exit", launcher.string()));
  const pid_t bystander = await("drain", SYS_clock_nanosleep);
  const pid_t first = await("sleep", SYS_clock_nanosleep);
  const pid_t second = await("feed", SYS_clock_nanosleep);
  const pid_t script = process_status(first).value().parent;

  EXPECT_EQ(process_name(script), "launch.sh");
  EXPECT_EQ(process_name(job_->pid()), "sh");
  EXPECT_EQ(process_rank(second), 1);
  EXPECT_THAT(job_of(second),
              AllOf(IsSupersetOf({script, first, second}), Not(Contains(bystander))));
  EXPECT_THAT(job_of(bystander), ElementsAre(bystander));
}

TEST_F(Probe, TakesOnlyFellowRanksFromAShell) {
  start(R"(export MASTER_PORT=1; w drain & (export RANK=0; w sleep) & (export RANK=1; w feed) &
           (export RANK=1 MASTER_PORT=2; w pool) & wait)");
  await("pool", SYS_clock_nanosleep);
  const pid_t first = await("sleep", SYS_clock_nanosleep);
  const pid_t second = await("feed", SYS_clock_nanosleep);
  EXPECT_THAT(job_of(first), ElementsAre(first, second));
}

TEST(ProcessName, IsAPythonProgramsScriptOrModuleAndNoOtherArgument) {
  for (const auto& [command, name] : std::map<std::string, std::string>{
           {"python3.12 $W -u -W ignore -Xdev /srv/serve.py secret", "serve.py"},
           {"python $W -um torch.distributed.run secret", "torch.distributed.run"},
           {"python $W -c secret", "python"},
           {"python $W - secret", "python"},
           {"'worker --key=/a/secret' $W", "worker"}}) {
    const Process process({"bash", "-c", "exec -a " + command}, {{"W", programs / "waiter"}});
    ASSERT_TRUE(eventually([&] {
      return process_status(process.pid()).value().command == "waiter" &&
             state_of(process.pid()) == 'S';
    }));
    EXPECT_EQ(process_name(process.pid()), name);
  }
}

TEST(PythonLines, FollowEachVersionsTable) {
  EXPECT_EQ(python_line(8, "\x00\x01\x08\x02\x06\xfd"sv, 10, 8), 13);
  EXPECT_EQ(python_line(9, "\x00\x01\x08\x02\x06\xfd"sv, 10, 14), 10);
  EXPECT_EQ(python_line(10, "\x08\x01\x02\x80\x06\x02"sv, 10, 8), 0);
  EXPECT_EQ(python_line(10, "\x08\x01\x02\x80\x06\x02"sv, 10, 10), 13);
  // Two units on the same line, one on the next, and one 100 lines back.
  constexpr auto table = "\x81\x00\xd8\x04\x08\xe8\x49\x03"sv;
  EXPECT_EQ(python_line(12, table, 200, 2), 200);
  EXPECT_EQ(python_line(12, table, 200, 4), 201);
  EXPECT_EQ(python_line(12, table, 200, 6), 101);
  EXPECT_EQ(python_line(12, table, 200, 8), 0);
  EXPECT_EQ(python_line(12, "\xe8\x7f\x7f\x7f\x7f\x7f\x7f\x7f"sv, 200, 0), 0);
}

}  // namespace
}  // namespace llmbench::harness
