// Each planted fault really hangs, kills or leaks, as the kernel and a client see it.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/engine/server.h"
#include "tests/support/sanitizer.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::MatchesRegex;

constexpr const char* completions = "/v1/completions";

std::string body(int tokens, std::string_view more = R"("ignore_eos": true)") {
  return fmt::format(R"({{"prompt": " the of", "max_tokens": {}, {}}})", tokens, more);
}

void complete(const RunningServer& server, int requests, int tokens = 1) {
  for (int request = 0; request < requests; ++request) {
    ASSERT_EQ(fetch(server.port, "POST", completions, body(tokens)).status, 200);
  }
}

// Requests whose replies have not been read.
class InFlight {
 public:
  InFlight(const RunningServer& server, const std::vector<std::string>& bodies) {
    for (const std::string& text : bodies) {
      sockets_.emplace_back(new Socket(Socket::connect_to(server.port)))
          ->write(http_request("POST", completions, text));
    }
  }

  void expect_replies() {
    for (const auto& socket : sockets_) EXPECT_THAT(socket->read_message(), HasSubstr("200 OK"));
  }

 private:
  std::vector<std::unique_ptr<Socket>> sockets_;
};

// A stopped worker holds the first step back until they have all arrived.
InFlight send_together(const RunningServer& server, const std::vector<std::string>& bodies) {
  const pid_t worker = server.workers().at(0);
  kill(worker, SIGSTOP);
  InFlight requests(server, bodies);
  EXPECT_TRUE(eventually([&] {
    const double running = server.metric("num_requests_running");
    return running + server.metric("num_requests_waiting") == static_cast<double>(bodies.size());
  }));
  kill(worker, SIGCONT);
  return requests;
}

fs::path proc(pid_t pid) {
  return "/proc/" + std::to_string(pid);
}

std::vector<pid_t> ranks_of(const Process& leader) {
  std::vector<pid_t> ranks = children_of(leader.pid());
  ranks.insert(ranks.begin(), leader.pid());
  return ranks;
}

int64_t status_field(pid_t pid, const std::string& name) {
  const std::string status = read_file(proc(pid) / "status");
  return std::stoll(status.substr(status.find(name + ":") + name.size() + 1));
}

bool some_thread(pid_t pid, const std::function<bool(const fs::path&)>& matches) {
  return std::ranges::any_of(fs::directory_iterator(proc(pid) / "task"), matches);
}

// The start of a thread's system call and its arguments.
bool is_in_call(pid_t pid, const std::string& call) {
  return some_thread(
      pid, [&](const fs::path& thread) { return read_file(thread / "syscall").starts_with(call); });
}

// For longer than all the real work of any of these tests takes.
bool has_spun(pid_t pid, const std::string& thread_name) {
  return some_thread(pid, [&](const fs::path& thread) {
    return read_file(thread / "comm") == thread_name + "\n" &&
           std::stoll(read_file(thread / "schedstat")) > 1'000'000'000;
  });
}

// Whether every thread sleeps on while requests are unanswered.
bool hangs(const RunningServer& server) {
  const std::vector<pid_t> ranks = ranks_of(server.process);
  return eventually([&] {
           return server.metric("num_requests_running") + server.metric("num_requests_waiting") > 0;
         }) &&
         comes_to_rest(ranks) &&
         server.metric("num_requests_running") + server.metric("num_requests_waiting") > 0;
}

// A pipe that the test holds open at both ends.
struct Fifo {
  Fifo() {
    mkfifo(path.c_str(), 0600);
    fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
  }
  ~Fifo() { close(fd); }

  void type(std::string_view line) const { ASSERT_GT(write(fd, line.data(), line.size()), 0); }

  TempDir folder;
  std::string path = folder / "fifo";
  int fd;
};

class OnRank : public testing::TestWithParam<int> {
 protected:
  static std::vector<std::string> flags(std::string_view kind, std::string_view settings) {
    return {"--tp=3", fmt::format("--fault={}:rank={},{}", kind, GetParam(), settings)};
  }
  static pid_t culprit(const Process& leader) { return ranks_of(leader).at(GetParam()); }
};
INSTANTIATE_TEST_SUITE_P(Faults, OnRank, testing::Values(0, 2));

TEST_P(OnRank, ThePenaltyKernelSpinsOnceEnoughPenalisedRequestsShareABatch) {
  RunningServer server(flags("penalty_hang", "batch=3"));
  const std::string repetition = body(4, R"("ignore_eos": true, "repetition_penalty": 1.5)");
  const std::string presence = body(4, R"("ignore_eos": true, "presence_penalty": 1)");
  send_together(server, {repetition, presence, body(4), body(4)}).expect_replies();

  const InFlight stuck = send_together(server, {repetition, presence, presence});
  const pid_t rank = culprit(server.process);
  EXPECT_TRUE(eventually([&] { return has_spun(rank, "hostccl-stream"); }));
  EXPECT_EQ(server.metric("num_requests_running"), 3);
  const std::vector<pid_t> ranks = ranks_of(server.process);
  server.process.signal(SIGTERM);
  EXPECT_EQ(server.process.wait(), 0);
  EXPECT_TRUE(eventually([&] { return std::ranges::none_of(ranks, is_running); }));
}

TEST_P(OnRank, OtherRandomNumbersHangAllButGreedySampling) {
  const RunningServer server(flags("divergent_sampling", "request=9"));
  const auto eight = [](int tokens, int temperature) {
    std::vector<std::string> bodies;
    bodies.reserve(8);
    for (int seed = 0; seed < 8; ++seed) {
      bodies.push_back(body(tokens, fmt::format(R"("temperature": {}, "seed": {},
          "frequency_penalty": 0.1)",
                                                temperature, seed)));
    }
    return bodies;
  };
  send_together(server, eight(200, 2)).expect_replies();  // before the fault's request
  send_together(server, eight(200, 0)).expect_replies();
  const InFlight stuck = send_together(server, eight(200, 2));
  EXPECT_TRUE(hangs(server));
}

TEST_P(OnRank, MemoryLeaksThereAlone) {
  const RunningServer server(flags("leak_memory", "request=3,bytes=8MiB"));
  const std::vector<pid_t> ranks = ranks_of(server.process);
  complete(server, 2);
  std::vector<int64_t> before(ranks.size());
  for (int rank = 0; rank < 3; ++rank) before[rank] = status_field(ranks[rank], "RssAnon");
  complete(server, 4);
  for (int rank = 0; rank < 3; ++rank) {
    const int64_t grown_mib = (status_field(ranks[rank], "RssAnon") - before[rank]) >> 10;
    EXPECT_EQ(grown_mib >= 31, rank == GetParam()) << grown_mib << " MiB on rank " << rank;
  }
}

TEST_P(OnRank, ACrashIsARealSignal) {
  RunningServer server(flags("crash", "request=2"));
  complete(server, 1);
  const InFlight last(server, {body(1)});
  if (GetParam() == 0) {
    EXPECT_EQ(server.process.wait(), 128 + SIGSEGV);
  } else {
    EXPECT_EQ(server.process.wait(), 3);
    EXPECT_THAT(server.process.err(), HasSubstr("rank 2 died of signal 11"));
  }
}

TEST_P(OnRank, ASlowRankDelaysEveryStepAndChangesNoToken) {
  const RunningServer server(flags("slow_rank", "request=2,delay=25ms"));
  const auto text = [&] {
    const std::string reply =
        fetch(server.port, "POST", completions, body(8, R"("ignore_eos": true, "seed": 1)")).body;
    const size_t start = reply.find(R"("text")");
    return reply.substr(start, reply.find(R"("usage")") - start);
  };
  const std::string healthy = text();
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(text(), healthy);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 8 * std::chrono::milliseconds(25));
}

TEST_P(OnRank, AStuckRankBlocksAsAsked) {
  for (const auto& [way, call] : std::map<std::string, int>{
           {"sleep", SYS_clock_nanosleep}, {"socket", SYS_recvfrom}, {"lock", SYS_futex}}) {
    const RunningServer server(flags("stuck_rank", "request=2,in=" + way));
    complete(server, 1);
    const InFlight stuck(server, {body(1)});
    EXPECT_TRUE(hangs(server)) << way;
    EXPECT_TRUE(is_in_call(culprit(server.process), std::to_string(call) + " ")) << way;
  }
  const RunningServer server(flags("stuck_rank", "in=spin"));
  const InFlight stuck(server, {body(1)});
  const pid_t rank = culprit(server.process);
  EXPECT_TRUE(eventually([&] { return has_spun(rank, "llmbench"); }));
}

TEST_P(OnRank, AStoppedRankCarriesOnWhenContinued) {
  const RunningServer server(flags("stuck_rank", "in=stop"));
  const pid_t rank = culprit(server.process);
  InFlight request(server, {body(4)});
  EXPECT_TRUE(
      eventually([&] { return read_file(proc(rank) / "stat").find(") T ") != std::string::npos; }));
  kill(rank, SIGCONT);
  request.expect_replies();
}

TEST_P(OnRank, ALineReachesOneRankAndTypingItForEachGetsTheReply) {
  const Fifo input;
  std::vector<std::string> command{"sh",
                                   "-c",
                                   R"(exec "$@" < "$0")",
                                   input.path,
                                   llmbench_program,
                                   "serve",
                                   "--interactive",
                                   "--max-tokens=4"};
  for (const std::string& flag : flags("read_stdin", "request=2")) command.push_back(flag);
  const Process server(command);
  input.type("hello\n");
  ASSERT_TRUE(eventually([&] { return server.out().ends_with("\n> "); }));
  const std::string first = server.out();

  const std::vector<pid_t> ranks = ranks_of(server);
  const auto reads = [](pid_t pid) { return is_in_call(pid, fmt::format("{} 0x0 ", SYS_read)); };
  for (int readers = 2; readers > 0; --readers) {
    input.type("hello\n");
    ASSERT_TRUE(comes_to_rest(ranks));
    EXPECT_EQ(std::ranges::count_if(ranks, reads), readers);
    EXPECT_FALSE(reads(culprit(server)));
    EXPECT_EQ(server.out(), first);
  }
  input.type("hello\n");
  EXPECT_TRUE(eventually([&] { return server.out() == first + first.substr(2); })) << server.out();
}

TEST(Faults, LostKvBlocksShowInTheMetricAndFinallyStallTheServer) {
  const RunningServer server({"--tp=2", "--kv-blocks=8", "--fault=leak_kv:request=3"});
  complete(server, 6);
  EXPECT_EQ(server.metric("kv_cache_usage_perc"), 0.5);
  complete(server, 4);
  {
    const InFlight stuck(server, {body(1)});
    EXPECT_TRUE(hangs(server));
  }
  EXPECT_TRUE(eventually([&] { return server.metric("request_success_total", "abort") == 1; }));
}

TEST(Faults, LeakedCommunicatorsStayMappedAndTakeNoSharedMemory) {
  const RunningServer server({"--tp=2", "--fault=leak_communicators"});
  const pid_t worker = server.workers().at(0);
  complete(server, 1);
  const int64_t before_kib = status_field(worker, "VmData");
  complete(server, 100);
  EXPECT_GE(status_field(worker, "VmData") - before_kib, 100 * 512);
  const std::string maps = read_file(proc(worker) / "maps");
  EXPECT_EQ(maps.find("/dev/shm"), maps.rfind("/dev/shm"));
}

TEST(Faults, AnUnreadAccessLogStopsRequestsButNotHealth) {
  const Fifo output;
  ASSERT_EQ(fcntl(output.fd, F_SETPIPE_SZ, 65536), 65536);
  const int lines = 65536 / getpagesize() * (getpagesize() / 72);  // 896 with pages of 4 KiB
  const RunningServer server({"--access-log", "--health-timeout=10m"},
                             {"sh", "-c", R"(exec "$@" > "$0")", output.path});
  complete(server, lines);
  InFlight blocked(server, {body(1), body(2)});
  const std::string write_to_stdout = fmt::format("{} 0x1 ", SYS_write);
  EXPECT_TRUE(eventually([&] { return is_in_call(server.process.pid(), write_to_stdout); }));
  EXPECT_TRUE(hangs(server));
  EXPECT_EQ(fetch(server.port, "GET", "/health").status, 200);

  std::string log(lines * 72, '\0');
  ASSERT_EQ(read(output.fd, log.data(), log.size()), log.size());
  EXPECT_THAT(
      log.substr(log.size() - 72),
      MatchesRegex("INFO: +127.0.0.1:[0-9]+ - \"POST /v1/completions HTTP/1.1\" 200 OK *\n"));
  blocked.expect_replies();
}

TEST(Faults, ASmallDevShmFailsAtOnceOrIfUnreservedAtTheFirstRequest) {
  const std::vector<std::string> small_shm{
      "unshare",
      "-Urm",
      "sh",
      "-c",
      R"(mount -t tmpfs -o size=256k tmpfs /dev/shm && exec env "$@")",
      "sh"};
  const auto with = [&](const std::vector<std::string>& more) {
    std::vector<std::string> words = small_shm;
    words.insert(words.end(), more.begin(), more.end());
    return words;
  };
  if (const Finished probe = run_program(with({"true"})); probe.code != 0) {
    GTEST_SKIP() << "cannot mount a private /dev/shm: " << probe.err;
  }
  const Finished refused = run_program(with({llmbench_program, "serve", "--port=0", "--tp=2"}));
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("2098944 bytes in /dev/shm, which has 262144 free"));

  RunningServer server({"--tp=2"}, with({"HOSTCCL_SHM=sparse"}));
  const InFlight last(server, {fmt::format(R"({{"prompt": "{}"}})", std::string(128, '7'))});
  if (server.process.wait() != 128 + SIGBUS) {
    EXPECT_THAT(server.process.err(), HasSubstr("rank 1 died of signal 7"));
  }
}

TEST(NoFault, ResourcesStayFlat) {
  if (is_sanitized) GTEST_SKIP() << "a sanitizer holds on to freed memory";
  const RunningServer server({"--tp=2"});
  const std::vector<pid_t> ranks = ranks_of(server.process);
  const auto usage = [&] {
    EXPECT_TRUE(comes_to_rest(ranks));
    std::array<int64_t, 3> total{};
    for (const pid_t rank : ranks) {
      total[0] += status_field(rank, "RssAnon");
      total[1] += status_field(rank, "Threads");
      total[2] += std::distance(fs::directory_iterator(proc(rank) / "fd"), {});
    }
    return total;
  };
  complete(server, 200);
  const auto [kib, threads, descriptors] = usage();
  complete(server, 1000);
  EXPECT_THAT(usage(), testing::ElementsAre(testing::Le(kib + 128), threads, descriptors));
}

TEST(NoFault, APrefixCacheThatFillsTakesNoMemory) {
  if (is_sanitized) GTEST_SKIP() << "a sanitizer holds on to freed memory";
  const RunningServer server({"--tp=2"});
  const pid_t worker = server.workers().at(0);
  const auto fill = [&](int first_token, int prompts) {
    for (int token = first_token; token < first_token + prompts; ++token) {
      const std::string text = fmt::format(R"({{"prompt": [{}], "max_tokens": 1}})",
                                           fmt::join(std::vector(257, token), ","));
      ASSERT_EQ(fetch(server.port, "POST", completions, text).status, 200);
    }
  };
  fill(10, 4);
  const int64_t before_kib = status_field(worker, "RssAnon");
  fill(20, 80);  // 1,280 blocks, which would take 20 MiB there
  EXPECT_LT(status_field(worker, "RssAnon") - before_kib, 2048);
  fill(98, 1);
  EXPECT_EQ(server.metric("prefix_cache_hits_total"), 256);
}

TEST(NoFault, AnInteractiveServerAnswersEachLineUntilTheEnd) {
  Process server({llmbench_program, "serve", "--interactive", "--tp=2", "--max-tokens=4"}, {},
                 "hello\r\n\r\n\xff\n" + std::string(3000, '7') + "\nhello");
  EXPECT_EQ(server.wait(), 0);
  const std::string out = server.out();
  const std::string reply = out.substr(0, out.find("\n> ") + 1);
  EXPECT_GT(reply.size(), 4);
  EXPECT_EQ(out, reply + "> \n> \n> \n" + reply + "> ");
  EXPECT_THAT(server.err(), HasSubstr("not valid UTF-8"));
  EXPECT_THAT(server.err(), HasSubstr("maximum context length is 2048"));
}

}  // namespace
}  // namespace llmbench::test
