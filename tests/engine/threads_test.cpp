#include <latch>
#include <set>

#include <gtest/gtest.h>

#include "engine/device/cpu/cores.h"
#include "engine/device/cpu/thread_pool.h"
#include "tests/support/files.h"

namespace llmbench::engine::cpu {
namespace {

constexpr int64_t heavy = 1'000'000;

TEST(ThreadPool, DoesEachItemOfEachJobOnce) {
  ThreadPool threads(4);
  for (int job = 0; job < 2000; ++job) {
    std::vector<int> visits(job % 23);
    threads.for_each(job % 23, heavy, [&](int item, int /*thread*/) { ++visits[item]; });
    ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
  }
}

TEST(ThreadPool, UsesEveryThreadForHeavyWorkAndOnlyTheCallerForLight) {
  ThreadPool threads(3);
  std::vector<int> users(3);
  std::latch all_busy(3);
  threads.for_each(3, heavy, [&](int item, int thread) {
    users[item] = thread;
    all_busy.arrive_and_wait();
  });
  EXPECT_EQ(std::set(users.begin(), users.end()), std::set({0, 1, 2}));

  threads.for_each(3, 1, [&](int item, int thread) { users[item] = thread; });
  EXPECT_EQ(users, std::vector<int>(3, 0));
}

TEST(ThreadPool, TakesOverFromAThreadThatIsHeldUp) {
  ThreadPool threads(2);
  std::latch others_done(9);
  std::vector<int> users(10);
  threads.for_each(10, heavy, [&](int item, int thread) {
    users[item] = thread;
    item == 0 ? others_done.wait() : others_done.count_down();
  });
  EXPECT_NE(users[1], users[0]);
}

TEST(UsableCores, CountsACoreOnceAndKeepsToAQuota) {
  const int all = usable_cores(test::TempDir().path());
  if (all < 2) GTEST_SKIP() << "it needs two processors";

  const test::TempDir one_core;
  for (unsigned cpu = 0; cpu < std::thread::hardware_concurrency(); ++cpu) {
    one_core.write(
        "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
        "0-1023\n");
  }
  EXPECT_EQ(usable_cores(one_core.path()), 1);

  const test::TempDir v2;
  v2.write("proc/self/cgroup", "0::/pod/server\n");
  v2.write("sys/fs/cgroup/pod/server/cpu.max", "max 100000\n");
  EXPECT_EQ(usable_cores(v2.path()), all);
  v2.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(usable_cores(v2.path()), 1);

  const test::TempDir v1;
  v1.write("proc/self/cgroup", "5:memory:/a\n4:cpu,cpuacct:/docker/1\n");
  v1.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  v1.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(usable_cores(v1.path()), all);
  v1.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(usable_cores(v1.path()), 1);
}

}  // namespace
}  // namespace llmbench::engine::cpu
