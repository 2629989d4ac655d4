#include <fcntl.h>
#include <pty.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <regex>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"
#include "tests/support/process.h"
#include "tests/support/sanitizer.h"

namespace llmbench::test {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

const std::string program = build_dir / "tests" / "relay_program";

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Words wrap{program, "wrap"};
const Words listener{program, "listen"};

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

bool is_stopped(pid_t pid) {
  return harness::process_status(pid).value_or(harness::ProcessStatus{}).state == 'T';
}

std::string from(pid_t sender, int signal) {
  return fmt::format("{} from {}\n", signal, sender);
}

struct Pids {
  pid_t relay = 0;
  pid_t command = 0;
};

Pids pids_in(const std::function<std::string()>& output) {
  static const std::regex announcement(R"((\d+) runs (\d+)\.)");
  std::string text;
  std::smatch match;
  if (!eventually([&] { return std::regex_search(text = output(), match, announcement); }))
    throw std::runtime_error("the command did not start: " + text);
  return {std::stoi(match[1]), std::stoi(match[2])};
}

pid_t witness_in(pid_t group) {
  for (const pid_t pid : harness::numbered_entries("/proc")) {
    if (getpgid(pid) == group && harness::process_name(pid) == "signal-witness") return pid;
  }
  return 0;
}

// A relay that leads a process group, around a command that prints its signals.
class Relayed : public Process {
 public:
  explicit Relayed(const Words& argv = wrap + listener)
      : Process(argv), command(pids_in([this] { return err(); }).command) {
    EXPECT_TRUE(eventually([this] { return has(out(), "listening\n"); }));
  }

  // What the command has had since the last call, once the relay has dealt with all that it got.
  std::string heard() {
    signal(SIGRTMAX);
    const std::string marker = from(pid(), SIGRTMAX);
    size_t end = 0;
    EXPECT_TRUE(eventually([&] { return (end = out().find(marker, read_)) != std::string::npos; }));
    const size_t start = std::exchange(read_, end + marker.size());
    return out().substr(start, end - start);
  }

  const pid_t command;

 private:
  size_t read_ = std::string_view("listening\n").size();
};

TEST(CommandProcess, PassesOnEverySignalThatCanBeCaught) {
  Relayed relay;
  for (int signal = 1; signal < SIGRTMAX; ++signal) {
    const bool is_the_c_librarys = signal > SIGSYS && signal < SIGRTMIN;
    if (signal == SIGKILL || signal == SIGSTOP || signal == SIGPWR || is_the_c_librarys) continue;
    if (signal > SIGRTMIN + 1) break;
    relay.signal(signal);
    EXPECT_EQ(relay.heard(), from(relay.pid(), signal));
  }
  sigqueue(relay.pid(), SIGRTMIN, {.sival_int = 42});
  EXPECT_EQ(relay.heard(), fmt::format("{} from {} with 42\n", SIGRTMIN, relay.pid()));
  relay.signal(SIGPWR);
  EXPECT_EQ(relay.wait(), 0);
}

TEST(CommandProcess, ASignalToTheWholeGroupArrivesOnce) {
  Relayed relay;
  for (const int signal : {SIGTERM, SIGINT, SIGUSR1, SIGRTMIN}) {
    kill(-relay.pid(), signal);
    EXPECT_EQ(relay.heard(), from(getpid(), signal));
    relay.signal(signal);
    EXPECT_EQ(relay.heard(), from(relay.pid(), signal));
  }
}

TEST(CommandProcess, RealTimeSignalsKeepTheirCount) {
  Relayed relay;
  for (const pid_t target : {-relay.pid(), relay.pid(), -relay.pid(), relay.pid(), relay.pid()})
    kill(target, SIGRTMIN);
  EXPECT_EQ(std::ranges::count(relay.heard(), '\n'), 5);
}

TEST(CommandProcess, ASignalToEachProcessInTurnArrivesOnce) {
  Relayed relay;
  const pid_t witness = witness_in(relay.pid());
  ASSERT_NE(witness, 0);
  // Held still, so that the outcome does not depend on how fast this loop is.
  relay.signal(SIGSTOP);
  ASSERT_TRUE(eventually([&] { return is_stopped(relay.pid()); }));
  for (const pid_t pid : {relay.pid(), relay.command, witness}) kill(pid, SIGTERM);
  relay.signal(SIGCONT);
  EXPECT_EQ(relay.heard(), from(getpid(), SIGTERM) + from(relay.pid(), SIGCONT));
}

TEST(CommandProcess, SignalsStillPassIfTheWitnessIsStoppedOrKilled) {
  Relayed relay;
  const pid_t witness = witness_in(relay.pid());
  ASSERT_NE(witness, 0);
  for (const int harm : {SIGSTOP, SIGKILL}) {
    kill(witness, harm);
    relay.signal(SIGTERM);
    EXPECT_EQ(relay.heard(), from(relay.pid(), SIGTERM));
  }
}

TEST(CommandProcess, AStopThatTheWitnessMissedCannotUndoTheSigcontAfterIt) {
  Relayed relay;
  const pid_t witness = witness_in(relay.pid());
  ASSERT_NE(witness, 0);
  kill(witness, SIGSTOP);
  ASSERT_TRUE(eventually([&] { return is_stopped(witness); }));
  kill(-relay.pid(), SIGTSTP);
  ASSERT_TRUE(eventually(
      [&] { return has(harness::read_proc(relay.pid(), "status"), "ShdPnd:\t0000000000000000"); }));
  kill(-relay.pid(), SIGCONT);
  EXPECT_THAT(relay.heard(), testing::EndsWith(from(getpid(), SIGCONT)));
}

TEST(CommandProcess, ACommandThatLeftTheGroupStillGetsTheGroupsSignals) {
  Relayed relay(wrap + Words{"setpriv", "--pdeathsig", "KILL", "setsid"} + listener);
  kill(-relay.pid(), SIGTERM);
  EXPECT_EQ(relay.heard(), from(relay.pid(), SIGTERM));
}

TEST(CommandProcess, ASignalThatTheCallerIgnoredIsNoRequestToStop) {
  Relayed relay(Words{"env", "--ignore-signal=HUP"} + wrap + listener);
  relay.signal(SIGHUP);
  relay.signal(SIGTERM);
  EXPECT_EQ(relay.heard(), from(relay.pid(), SIGHUP) + from(relay.pid(), SIGTERM));
  EXPECT_THAT(relay.err(), HasSubstr("got 1\ngot 15, to stop\n"));
}

TEST(CommandProcess, ItsOwnFailedWritesHarmNobody) {
  const TempDir scratch;
  for (const char* script : {R"(mkfifo "$0"; exec 3<>"$0" 2>"$0" 3<&-; exec "$@")",  // SIGPIPE
                             R"(head -c 4096 /dev/zero >"$0"; ulimit -f 1; exec "$@" 2>>"$0")"}) {
    std::filesystem::remove(scratch / "sink");
    Process relay(Words{"sh", "-c", script, scratch / "sink"} + wrap + listener);
    ASSERT_TRUE(eventually([&] { return has(relay.out(), "listening"); }));
    relay.signal(SIGUSR1);
    ASSERT_TRUE(eventually([&] { return has(relay.out(), from(relay.pid(), SIGUSR1)); }));
    relay.signal(SIGPWR);
    EXPECT_EQ(relay.wait(), 0);
    EXPECT_EQ(relay.out(), "listening\n" + from(relay.pid(), SIGUSR1) + from(relay.pid(), SIGPWR));
  }
}

TEST(CommandProcess, TheCommandInheritsWhatItWouldHaveAndNothingOfOurs) {
  const Words caller = Words{"sh", "-c", R"(exec "$@" 7</dev/null <&-)", "sh"} +
                       Words{"env", "--ignore-signal=CHLD,HUP,PIPE", "--block-signal=USR1,TERM"};
  // glibc takes signal 33 in a process that has a thread, as ThreadSanitizer's have.
  const char* masks = has_thread_sanitizer ? R"(^Sig(Blk|Ign).*\K.{8}$)" : "^Sig(Blk|Ign).*";
  for (const Words& command :
       {Words{"grep", "-Po", masks, "/proc/self/status"}, Words{"ls", "/proc/self/fd"}}) {
    const Finished relayed = run_program(caller + wrap + command);
    EXPECT_EQ(relayed.code, 0) << relayed.err;
    EXPECT_EQ(relayed.out, run_program(caller + command).out);
  }
}

TEST(CommandProcess, BothEndsOfAPipelineSeeTheCommandCloseItsStreams) {
  const Process pipeline(
      {"sh", "-c",
       R"({ yes; echo "writer $?" >&2; } | "$0" wrap sh -c 'exec sleep 600 <&- >&- 5>&-' 5>&1 |
          { cat; echo reader done >&2; })",
       program});
  const Pids pids = pids_in([&] { return pipeline.err(); });
  EXPECT_TRUE(eventually(
      [&] { return has(pipeline.err(), "writer 141") && has(pipeline.err(), "reader done"); }));
  EXPECT_TRUE(is_running(pids.command));
}

TEST(CommandProcess, EndsAsTheCommandDidButWithNoCore) {
  EXPECT_EQ(run_program(wrap + Words{"sh", "-c", "exit 143"}).code, 143);
  const TempDir scratch;
  for (const int signal : {SIGTERM, SIGSEGV, SIGKILL}) {
    Process relay(Words{"sh", "-c", R"(cd "$0"; ulimit -c hard; exec "$@")", scratch.path()} +
                  wrap + Words{"sh", "-c", fmt::format("ulimit -c 0; kill -{} $$", signal)});
    siginfo_t end{};
    waitid(P_PID, relay.pid(), &end, WEXITED | WNOWAIT);
    EXPECT_EQ(end.si_code, CLD_KILLED);
    EXPECT_EQ(end.si_status, signal);
  }
}

TEST(CommandProcess, SaysWhyACommandCannotBeRun) {
  const Finished result = run_program(wrap + Words{"/no/such/program"});
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(result.err, HasSubstr("cannot run /no/such/program: No such file"));
}

TEST(CommandProcess, TheCommandOutlivesAKilledSupervisorAndTheWitnessDoesNot) {
  Relayed relay;
  const pid_t witness = witness_in(relay.pid());
  ASSERT_NE(witness, 0);
  EXPECT_EQ(harness::descendants_of(relay.pid()), (std::vector{relay.pid(), relay.command}));
  EXPECT_EQ(harness::read_proc(witness, "cmdline"), std::string("signal-witness") + '\0');
  relay.signal(SIGKILL);
  EXPECT_TRUE(eventually([&] { return !is_running(witness); }));
  kill(relay.command, SIGUSR1);
  EXPECT_TRUE(eventually([&] { return relay.out() == "listening\n" + from(getpid(), SIGUSR1); }));
}

TEST(CommandProcess, ACommandThatIsStoppedAloneIsStillWatched) {
  Relayed relay;
  kill(relay.command, SIGSTOP);
  ASSERT_TRUE(eventually([&] { return is_stopped(relay.command); }));
  for (const int signal : {SIGUSR1, SIGUSR2}) {
    relay.signal(signal);
    EXPECT_TRUE(eventually([&] { return has(relay.err(), fmt::format("got {}\n", signal)); }));
  }
}

TEST(CommandProcess, AsPid1ItReapsOrphansAndTakesSignals) {
  const Words unshare{"unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"};
  if (run_program(unshare + Words{"true"}).code != 0)
    GTEST_SKIP() << "this system allows no PID namespace";
  Process outer(unshare + wrap + Words{"sh", "-c", "(true &); exec sleep 600"});
  ASSERT_TRUE(eventually([&] { return has(outer.err(), "reaped"); }));
  EXPECT_THAT(outer.err(), HasSubstr("1 runs 2."));
  kill(harness::children_of(outer.pid()).at(0), SIGTERM);
  EXPECT_EQ(outer.wait(), 128 + SIGTERM);
}

// A program that leads a session on a terminal of its own.
class Terminal {
 public:
  explicit Terminal(const std::string& script) {
    leader_ = forkpty(&master_, nullptr, nullptr, nullptr);
    if (leader_ == 0) {
      execlp("env", "env", "--default-signal", "TERM=dumb", "HISTFILE=", "sh", "-c", script.c_str(),
             program.c_str(), nullptr);
      _exit(127);
    }
    if (leader_ < 0) throw std::runtime_error("there is no terminal to be had");
    fcntl(master_, F_SETFL, O_NONBLOCK);
  }
  ~Terminal() {
    for (const pid_t pid : harness::descendants_of(leader_)) kill(pid, SIGKILL);
    hang_up();
    waitpid(leader_, nullptr, 0);
  }

  void type(const std::string& keys) const {
    EXPECT_EQ(write(master_, keys.data(), keys.size()), std::ssize(keys));
  }
  void resize() const {
    const winsize size{50, 132};
    ioctl(master_, TIOCSWINSZ, &size);
  }
  void hang_up() { close(std::exchange(master_, -1)); }

  const std::string& screen() {
    std::array<char, 4096> buffer{};
    for (ssize_t bytes = 0; (bytes = read(master_, buffer.data(), buffer.size())) > 0;)
      screen_.append(buffer.data(), bytes);
    return screen_;
  }
  testing::AssertionResult shows(const std::string& text) {
    return testing::AssertionResult(eventually([&] { return has(screen(), text); })) << screen_;
  }
  Pids pids() {
    return pids_in([this] { return screen(); });
  }

 private:
  pid_t leader_ = 0;
  int master_ = -1;
  std::string screen_;
};

const std::string shell = R"(RELAY="$0" exec bash --norc --noediting -i -b)";

TEST(CommandProcess, TheTerminalsSignalsArriveOnce) {
  Terminal terminal(R"(exec "$0" wrap "$0" listen)");
  const Pids pids = terminal.pids();
  ASSERT_TRUE(terminal.shows("listening"));
  terminal.type("\x03");
  EXPECT_TRUE(terminal.shows("2 from 0"));
  terminal.resize();
  EXPECT_TRUE(terminal.shows("28 from 0"));
  kill(pids.relay, SIGRTMAX);
  EXPECT_TRUE(terminal.shows(fmt::format("{} from {}", SIGRTMAX, pids.relay)));
  EXPECT_THAT(terminal.screen(), HasSubstr("got 2, to stop"));
  for (const int signal : {SIGINT, SIGWINCH})
    EXPECT_FALSE(has(terminal.screen(), fmt::format("{} from {}", signal, pids.relay)));
}

TEST(CommandProcess, AHangUpThatOnlyTheSessionsLeaderGetsIsPassedOn) {
  Terminal terminal(R"(exec "$0" wrap sleep 600)");
  const Pids pids = terminal.pids();
  terminal.hang_up();
  EXPECT_TRUE(eventually([&] { return !is_running(pids.command) && !is_running(pids.relay); }));
}

TEST(CommandProcess, CtrlZAndFgWork) {
  Terminal terminal(shell);
  terminal.type("\"$RELAY\" wrap tr a-z A-Z\n");
  const Pids pids = terminal.pids();
  for (const auto& [typed, answer] : {std::pair{"one\n", "ONE"}, {"two\n", "TWO"}}) {
    terminal.type("\x1a");
    ASSERT_TRUE(eventually([&] { return is_stopped(pids.relay) && is_stopped(pids.command); }));
    terminal.type("fg\n");
    ASSERT_TRUE(eventually([&] { return !is_stopped(pids.relay) && !is_stopped(pids.command); }));
    terminal.type(typed);
    EXPECT_TRUE(terminal.shows(answer));
  }
  EXPECT_TRUE(terminal.shows("Stopped"));
}

TEST(CommandProcess, AReadInTheBackgroundStopsTheJobUntilFg) {
  Terminal terminal(shell);
  terminal.type("\"$RELAY\" wrap tr a-z A-Z &\n");
  ASSERT_TRUE(terminal.shows("Stopped"));
  const Pids pids = terminal.pids();
  terminal.type("fg\n");
  ASSERT_TRUE(eventually([&] { return !is_stopped(pids.command); }));
  terminal.type("prompt\n");
  EXPECT_TRUE(terminal.shows("PROMPT"));
}

}  // namespace
}  // namespace llmbench::test
