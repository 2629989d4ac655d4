#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <thread>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "harness/load/event_loop.h"
#include "harness/monitor/cgroup.h"
#include "harness/monitor/exit_watch.h"
#include "harness/monitor/pace.h"
#include "harness/monitor/resource_sampler.h"
#include "harness/monitor/server_metrics.h"
#include "reports/readers/resource_log.h"
#include "tests/monitor/forked_server.h"
#include "tests/support/process.h"
#include "tests/support/sanitizer.h"

namespace llmbench::harness {
namespace {

using reports::ProcessExit;
using reports::Resource;
using reports::ResourceSeries;
using test::ForkedServer;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

constexpr int64_t mebibyte = 1 << 20;
constexpr int64_t second = 1'000'000'000;

std::vector<ProcessExit> await_exits(ExitWatch& watch, size_t count) {
  std::vector<ProcessExit> exits;
  EXPECT_TRUE(test::eventually([&] {
    std::ranges::copy(watch.take_exits(), std::back_inserter(exits));
    return exits.size() >= count;
  }));
  exits.resize(std::max(count, exits.size()));
  return exits;
}

void await_death(const ForkedServer& server) {
  siginfo_t ignored{};
  waitid(P_PID, server.pid(), &ignored, WEXITED | WNOWAIT);
}

TEST(ExitWatch, GivesStatusesInTheOrderOfDeath) {
  const ForkedServer exits_late([] { _exit(7); });
  const ForkedServer killed([] {});
  const ForkedServer survives([] {});
  std::atomic<int> callbacks = 0;
  ExitWatch watch([&](const ProcessExit&) { ++callbacks; });
  for (const pid_t pid : {exits_late.pid(), killed.pid(), killed.pid(), survives.pid()})
    watch.watch(pid);

  const int64_t before = now_ns();
  kill(killed.pid(), SIGTERM);
  await_death(killed);
  EXPECT_FALSE(exits_late.request());

  const std::vector<ProcessExit> exits = await_exits(watch, 2);
  ASSERT_THAT(exits, ElementsAre(Field(&ProcessExit::pid, killed.pid()),
                                 Field(&ProcessExit::pid, exits_late.pid())));
  EXPECT_EQ(exits[0].signal, SIGTERM);
  EXPECT_EQ(exits[1].code, 7);
  EXPECT_GT(exits[0].time_ns, before);
  EXPECT_LE(exits[0].time_ns, exits[1].time_ns);
  EXPECT_EQ(callbacks, 2);
}

TEST(ExitWatch, KnowsTheStatusOfAProcessThatWasReapedFirst) {
  ForkedServer first([] {});
  ForkedServer reaped([] { _exit(9); });
  std::atomic<bool> is_held_up = false;
  std::atomic<bool> may_go_on = false;
  ExitWatch watch([&](const ProcessExit&) {
    is_held_up = true;
    may_go_on.wait(false);
  });
  watch.watch(first.pid());
  watch.watch(reaped.pid());
  first.end();
  EXPECT_TRUE(test::eventually([&] { return is_held_up.load(); }));
  EXPECT_FALSE(reaped.request());
  await_death(reaped);
  reaped.end();
  may_go_on = true;
  may_go_on.notify_all();

  const ProcessExit exit = await_exits(watch, 2)[1];
  EXPECT_EQ(exit.pid, reaped.pid());
  utsname system{};
  uname(&system);
  if (strverscmp(system.release, "6.15") < 0) GTEST_SKIP() << "the kernel forgets the status";
  EXPECT_EQ(exit.code, 9);
}

TEST(ExitWatch, ReportsAProcessThatHadAlreadyGone) {
  ForkedServer gone([] {});
  gone.end();
  ExitWatch watch;
  watch.watch(gone.pid());
  const ProcessExit exit = await_exits(watch, 1)[0];
  EXPECT_EQ(exit.pid, gone.pid());
  EXPECT_FALSE(exit.code || exit.signal);
}

// For this thread and those that it starts, as an old container runtime does.
bool refuse_pidfd_open() {
  std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_open, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{rules.size(), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(ExitWatch, PollsWherePidfdsAreRefused) {
  const ForkedServer server([] { _exit(3); });
  ExitWatch watch;
  bool refused = false;
  std::thread([&] {
    refused = refuse_pidfd_open();
    watch.watch(server.pid());
  }).join();
  if (!refused) GTEST_SKIP() << "seccomp is not available";
  EXPECT_FALSE(server.request());
  EXPECT_EQ(await_exits(watch, 1)[0].code, 3);
}

constexpr const char* v2_mounts = "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n";

TEST(ExitWatch, BlamesEachOutOfMemoryKillOnOneDeath) {
  const std::array<ForkedServer, 3> ranks{ForkedServer([] {}), ForkedServer([] {}),
                                          ForkedServer([] {})};
  const test::TempDir root;
  root.write("proc/self/mountinfo", v2_mounts);
  root.write("sys/fs/cgroup/job/memory.events", "oom 5\noom_kill 4\noom_group_kill 0\n");
  ExitWatch watch({}, root.path());
  for (const ForkedServer& rank : ranks) {
    root.write(fmt::format("proc/{}/cgroup", rank.pid()), "0::/job\n");
    watch.watch(rank.pid());
  }
  const auto dies_of_memory = [&](const ForkedServer& rank) {
    kill(rank.pid(), SIGKILL);
    return await_exits(watch, 1)[0].out_of_memory;
  };
  EXPECT_FALSE(dies_of_memory(ranks[0]));
  root.write("sys/fs/cgroup/job/memory.events", "oom 6\noom_kill 5\noom_group_kill 0\n");
  EXPECT_TRUE(dies_of_memory(ranks[1]));
  EXPECT_FALSE(dies_of_memory(ranks[2]));
}

TEST(Cgroup, TakesTheTightestLimitOfVersionTwo) {
  const test::TempDir root;
  root.write("proc/self/mountinfo", v2_mounts);
  root.write("proc/7/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  root.write("sys/fs/cgroup/pod/box/pids.max", "100\n");
  root.write("sys/fs/cgroup/pod/box/pids.current", "10\n");
  root.write("sys/fs/cgroup/pod/memory.max", "9000\n");
  root.write("sys/fs/cgroup/pod/memory.stat", "anon 1000\nfile 7000\nshmem 500\nanon_thp 9\n");
  root.write("sys/fs/cgroup/pod/pids.max", "200\n");
  root.write("sys/fs/cgroup/pod/pids.current", "150\n");
  const Cgroup group(7, root.path());
  EXPECT_EQ(group.room_for_bytes(), 7500);
  EXPECT_EQ(group.room_for_threads(), 50);
  EXPECT_EQ(group.oom_counter(), root / "proc/vmstat");
}

TEST(Cgroup, ReadsVersionOneInAContainer) {
  const test::TempDir root;
  root.write("proc/self/mountinfo",
             "40 36 0:36 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
             "46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  root.write("proc/7/cgroup", "4:memory:/docker/ab\n0::/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 2000\ntotal_shmem 0\n");
  const auto counter =
      root.write("sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\noom_kill 0\n");
  EXPECT_EQ(Cgroup(7, root.path()).room_for_bytes(), 7000);
  EXPECT_EQ(Cgroup(7, root.path()).room_for_threads(), std::nullopt);
  EXPECT_EQ(Cgroup(7, root.path()).oom_counter(), counter);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(Cgroup(7, root.path()).room_for_bytes(), std::nullopt);
}

TEST(KvUsage, ReadsEachEnginesGauge) {
  const auto read = [](std::string_view page) {
    const std::optional<KvUsage> usage = parse_kv_usage(page);
    return usage ? fmt::format("{} of {}", usage->used, usage->total.value_or(-1)) : "none";
  };
  EXPECT_EQ(
      read("# TYPE vllm:kv_cache_usage_perc gauge\n"
           "vllm:kv_cache_usage_perc{engine=\"0\",model_name=\"a} 9\"} 0.25\n"
           "vllm:kv_cache_usage_perc{engine=\"1\"} 5e-1 1700000000\n"
           "vllm:cache_config_info{num_gpu_blocks_override=\"None\",num_gpu_blocks=\"64\"} 1\n"),
      "32 of 64");
  EXPECT_EQ(read("vllm:gpu_cache_usage_perc 0.5"), "0.5 of -1");
  EXPECT_EQ(read("sglang:token_usage{tp_rank=\"0\"} 0.42\r\n"), "0.42 of -1");
  EXPECT_EQ(read("nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type=\"used\"} 3\n"
                 "nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type=\"max\"} 6239\n"),
            "3 of 6239");
  for (const char* page : {"", "<html>", "sglang:token_usage NaN", "sglang:token_usage_total 1",
                           "sglang:token_usage{", "sglang:token_usage -1"}) {
    EXPECT_EQ(read(page), "none") << page;
  }
}

TEST(ServerReading, SumsTheEnginesAndNeedsAKnownGauge) {
  const auto reading = parse_server_reading(
      "# HELP vllm:num_requests_waiting 7\nvllm:num_requests_waiting{engine=\"0\"} 2\n"
      "vllm:num_requests_waiting{engine=\"1\"} 3.0\nvllm:num_requests_waiting_by_reason 9\n"
      "vllm:prefix_cache_hits_total 1e3\nvllm:kv_cache_usage_perc 0.25\n",
      1);
  ASSERT_TRUE(reading);
  EXPECT_EQ(std::tuple(reading->waiting, reading->running, reading->prefix_cache_hits,
                       reading->kv_cache_usage),
            std::tuple(5.0, std::nullopt, 1000.0, 0.25));
  EXPECT_EQ(parse_server_reading("tgi_queue_size 4", 1)->waiting, 4);
  EXPECT_FALSE(parse_server_reading("process_open_fds 4\n", 1));
}

TEST(Pace, TakesAFewThousandSamplesInAMonthAndKeepsToItsShare) {
  const auto count_samples = [](int64_t duration_ns, int64_t cost_ns) {
    Pace pace(second / 100, 0.01, 0.04);
    pace.restart(0);
    int samples = 0;
    for (; pace.due_ns() <= duration_ns; ++samples) pace.measured(pace.due_ns(), cost_ns);
    return samples;
  };
  EXPECT_EQ(count_samples(second / 2, 50'000), 50);
  EXPECT_LT(count_samples(second * 86'400 * 30, 50'000), 3500);
  EXPECT_EQ(count_samples(4 * second, second / 100), 16);
  EXPECT_NEAR(count_samples(200 * second, second / 100), 200, 50);
}

class Sampling : public testing::Test {
 protected:
  reports::Resources read() {
    std::vector<std::string> notes;
    reports::Resources resources = reports::read_resources(file, notes);
    damage = notes;
    return resources;
  }

  ResourceSeries series_of(Resource resource, std::optional<int> pid, std::optional<int> fd = {}) {
    for (const ResourceSeries& series : read().series) {
      if (series.resource == resource && series.pid == pid && series.fd == fd) return series;
    }
    return {.readings = {{0, -1}}};
  }

  static double growth(const ResourceSeries& series) {
    return series.readings.back().amount - series.readings.front().amount;
  }

  test::TempDir folder;
  std::filesystem::path file = folder / "resources.jsonl";
  std::vector<std::string> damage;
};

void map_and_touch(size_t bytes, int flags, int fd) {
  std::memset(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, 0), 1, bytes);
}

int sized(int fd, off_t bytes) {
  if (ftruncate(fd, bytes) != 0) _exit(1);
  return fd;
}

TEST_F(Sampling, CountsAnonymousMemoryDescriptorsAndThreads) {
  const ForkedServer server(
      [&] {
        map_and_touch(32 * mebibyte, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        const int weights = open((folder / "weights").c_str(), O_RDWR | O_CREAT, 0600);
        map_and_touch(64 * mebibyte, MAP_SHARED, sized(weights, 64 * mebibyte));
        std::thread(pause).detach();
      },
      [] {
        const rlimit limit{200, 200};
        setrlimit(RLIMIT_NOFILE, &limit);
        std::thread([] {}).join();  // a sanitizer starts a thread of its own with the first
      });
  ResourceSampler sampler(file, server.pid());
  sampler.sample_now();
  ASSERT_TRUE(server.request());
  // With no call to sample_now, this shows that the thread samples.
  EXPECT_TRUE(
      test::eventually([&] { return growth(series_of(Resource::threads, server.pid())) == 1; }));
  sampler.sample_now();

  EXPECT_GE(growth(series_of(Resource::rss, server.pid())), 32 * mebibyte);
  if (!test::has_thread_sanitizer) {
    EXPECT_LT(growth(series_of(Resource::rss, server.pid())), 64 * mebibyte);
  }
  const ResourceSeries descriptors = series_of(Resource::fds, server.pid());
  EXPECT_EQ(growth(descriptors), 1);
  EXPECT_EQ(descriptors.limit, 200);
  EXPECT_EQ(descriptors.process, "monitor_test");
}

TEST_F(Sampling, NamesTheWriterAndTheReaderOfAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const ForkedServer launcher([] {}, [&] { close(ends[0]); });
  const ForkedServer writer(
      [&] { std::ignore = write(ends[1], std::string(720, 'x').data(), 720); },
      [&] { close(ends[0]); });
  close(ends[1]);
  ResourceSampler sampler(file, launcher.pid());
  sampler.add(writer.pid());
  sampler.sample_now();
  ASSERT_TRUE(writer.request());
  sampler.sample_now();

  const ResourceSeries series = series_of(Resource::pipe, writer.pid(), ends[1]);
  EXPECT_EQ(growth(series), 720);
  EXPECT_EQ(series.limit, fcntl(ends[0], F_GETPIPE_SZ));
  EXPECT_EQ(series.readers, fmt::format("monitor_test (pid {})", getpid()));
  close(ends[0]);
}

TEST_F(Sampling, CountsOnlyTheJobsOwnSharedMemory) {
  const auto new_file = [] { return sized(open("/dev/shm", O_TMPFILE | O_RDWR, 0600), mebibyte); };
  if (access("/dev/shm", W_OK) != 0) GTEST_SKIP() << "/dev/shm cannot be written";
  const ForkedServer server([&] { new_file(); });
  const ForkedServer neighbour([&] { new_file(); });
  ResourceSampler sampler(file, server.pid());
  ASSERT_TRUE(server.request() && neighbour.request() && neighbour.request());
  const std::filesystem::path of_an_earlier_job =
      fmt::format("/dev/shm/llmbench_test_{}", server.pid());
  std::ofstream(of_an_earlier_job) << "left behind";
  last_write_time(of_an_earlier_job, last_write_time(of_an_earlier_job) - std::chrono::hours(1));
  sampler.sample_now();
  remove(of_an_earlier_job);
  EXPECT_EQ(read().shared_memory.back().claimed_bytes, mebibyte);
  EXPECT_EQ(series_of(Resource::shm, {}).readings.back().amount, mebibyte);
}

void mount_small_shared_memory() {
  const std::string user = fmt::format("0 {} 1", getuid());
  const std::string group = fmt::format("0 {} 1", getgid());
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) _exit(1);
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user;
  std::ofstream("/proc/self/gid_map") << group;
  if (mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m") != 0) _exit(1);
}

TEST_F(Sampling, ReadsAPrivateSharedMemoryEvenAfterTheJobHasGone) {
  ForkedServer server(
      [] {
        const int mapped = sized(open("/dev/shm/unlinked", O_RDWR | O_CREAT, 0600), 4 * mebibyte);
        std::ignore = mmap(nullptr, 4 * mebibyte, PROT_READ, MAP_SHARED, mapped, 0);
        close(mapped);
        unlink("/dev/shm/unlinked");
        sized(open("/dev/shm", O_TMPFILE | O_RDWR, 0600), 2 * mebibyte);
        std::ofstream("/dev/shm/left") << std::string(mebibyte / 4, 'x');
      },
      mount_small_shared_memory);
  if (!server.started()) GTEST_SKIP() << "user namespaces are not available";
  ResourceSampler sampler(file, server.pid());
  ASSERT_TRUE(server.request());
  sampler.sample_shared_memory();
  EXPECT_EQ(read().shared_memory.back().claimed_bytes, 6 * mebibyte + mebibyte / 4);

  server.end();
  sampler.sample_shared_memory();
  const reports::SharedMemory last = read().shared_memory.back();
  EXPECT_EQ(last.capacity_bytes, mebibyte);
  EXPECT_EQ(last.free_bytes, 3 * mebibyte / 4);
  EXPECT_EQ(last.claimed_bytes, mebibyte / 4);
}

TEST_F(Sampling, KeepsTheLastKvReading) {
  {
    ResourceSampler sampler(file, getpid());
    EXPECT_FALSE(sampler.record_kv_usage("requests_total 4\n"));
    EXPECT_TRUE(sampler.record_kv_usage("sglang:token_usage 0.5\n"));
    EXPECT_TRUE(sampler.record_kv_usage("sglang:token_usage 0.125\n"));
  }
  const ResourceSeries series = series_of(Resource::kv_blocks, {});
  EXPECT_TRUE(series.is_share);
  EXPECT_EQ(series.readings.back().amount, 0.125);
}

TEST_F(Sampling, LogsOnlyChangesAndSurvivesDamage) {
  EXPECT_TRUE(read().series.empty());
  reports::ResourceLog log(file);
  for (int time = 0; time < 100; ++time)
    log.add(1, {Resource::fds, 1}, {time, time < 50 ? 3.0 : 4.0});
  log.flush();
  std::ofstream(file, std::ios::app) << "[0,-5,1]\n{\"series\":0}\n\"text\"\n[0,7\n";
  log.mark_plateaus();
  log.flush();
  const auto at = [](int64_t time) { return Field(&reports::Reading::time_ns, time); };
  EXPECT_THAT(series_of(Resource::fds, 1).readings, ElementsAre(at(0), at(49), at(50), at(99)));
  EXPECT_THAT(damage, ElementsAre(HasSubstr("4 damaged lines")));
}

}  // namespace
}  // namespace llmbench::harness
