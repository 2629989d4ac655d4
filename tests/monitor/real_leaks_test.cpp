// The sampler and the rules for leaks together, on real processes.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>
#include <thread>

#include <gtest/gtest.h>

#include "harness/load/event_loop.h"
#include "harness/monitor/resource_sampler.h"
#include "reports/diagnose/leaks.h"
#include "reports/readers/resource_log.h"
#include "tests/monitor/forked_server.h"
#include "tests/support/files.h"
#include "tests/support/sanitizer.h"

namespace llmbench::reports {
namespace {

// Samples a real process that runs `handle` for each of 120 requests.
Evidence observe(const std::function<void()>& handle, const std::function<void()>& start = [] {}) {
  const test::TempDir folder;
  const test::ForkedServer server(handle, start);
  Evidence evidence;
  Run& run = evidence.run.emplace(Run{.stages = {{{1}}}});
  {
    harness::ResourceSampler sampler(folder / "log", server.pid());
    sampler.sample_now();
    for (int id = 1; id <= 120; ++id) {
      const int64_t sent_ns = harness::now_ns();
      EXPECT_TRUE(server.request());
      run.requests.push_back({.id = id, .sent_ns = sent_ns, .ended_ns = harness::now_ns()});
      if (id % 3 == 0) sampler.sample_now();  // so that a busy machine cannot starve it
    }
  }
  evidence.resources = read_resources(folder / "log", evidence.notes);
  return evidence;
}

Leak leak_of(const Evidence& evidence) {
  const std::vector<Finding> findings = find_leaks(evidence);
  EXPECT_EQ(findings.size(), 1);
  return findings.empty() ? Leak{} : *findings[0].leak;
}

void* touched(size_t bytes) {
  return std::memset(mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
                     bytes);
}

TEST(RealProcess, LeaksEachResource) {
  if (test::is_sanitized) GTEST_SKIP() << "a sanitizer adds memory of its own";
  const Leak memory = leak_of(observe([] { touched(512 << 10); }));
  EXPECT_EQ(memory.resource, Resource::rss);
  EXPECT_NEAR(memory.per_request, 512 << 10, 50 << 10);

  const Leak descriptors = leak_of(observe([] { open("/dev/null", O_RDONLY); },
                                           [] {
                                             const rlimit limit{500, 500};
                                             setrlimit(RLIMIT_NOFILE, &limit);
                                           }));
  EXPECT_EQ(descriptors.resource, Resource::fds);
  EXPECT_NEAR(static_cast<double>(descriptors.exhausted_at_request.value_or(0)), 490, 20);

  EXPECT_EQ(leak_of(observe([] { std::thread(pause).detach(); })).resource, Resource::threads);

  std::array<int, 2> ends{};
  const Leak output = leak_of(observe([&] { dprintf(ends[1], "%71s\n", "GET /"); },
                                      [&] { std::ignore = pipe(ends.data()); }));
  EXPECT_EQ(output.exhausted_at_request, 897);

  if (access("/dev/shm", W_OK) != 0) GTEST_SKIP() << "/dev/shm cannot be written";
  const Leak shared = leak_of(
      observe([] { std::ignore = ftruncate(open("/dev/shm", O_TMPFILE | O_RDWR, 0600), 8192); }));
  EXPECT_EQ(shared.resource, Resource::shm);
  EXPECT_NEAR(shared.per_request, 8192, 800);
}

TEST(RealProcess, ThatGivesEverythingBackIsHealthy) {
  const Evidence evidence = observe([] {
    munmap(touched(4 << 20), 4 << 20);
    close(open("/dev/null", O_RDONLY));
  });
  EXPECT_GE(evidence.resources.series.size(), 3);
  for (const Finding& finding : find_leaks(evidence)) ADD_FAILURE() << finding.summary;
}

}  // namespace
}  // namespace llmbench::reports
