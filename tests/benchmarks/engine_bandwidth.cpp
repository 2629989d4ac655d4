// Usage: engine_bandwidth BYTES   Prints how many bytes a second this process's cores can read.
//
// It is a ceiling for decoding, so it has every advantage: huge pages, pinned threads that never
// meet, no arithmetic, and the best of several patterns.

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

using Vector [[gnu::vector_size(32)]] = uint64_t;

struct alignas(64) Line {
  volatile Vector low;
  volatile Vector high;
};

#ifdef __x86_64__
#define WIDE_LOADS [[gnu::target_clones("avx2", "default")]]
#else
#define WIDE_LOADS
#endif

constexpr int passes = 20;

WIDE_LOADS void read_as_streams(std::span<const Line> lines, size_t streams) {
  const size_t length = lines.size() / streams;
  for (int pass = 0; pass < passes; ++pass) {
    for (size_t i = 0; i < length; ++i) {
      for (size_t at = i; at < streams * length; at += length) {
        [[maybe_unused]] const Vector low = lines[at].low;
        [[maybe_unused]] const Vector high = lines[at].high;
      }
    }
  }
}

std::vector<int> own_cpus() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

double bytes_per_second(std::span<const Line> lines, size_t streams) {
  const std::vector<int> cpus = own_cpus();
  const size_t share = lines.size() / cpus.size();
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> threads(cpus.size());
  for (size_t index = 0; index < cpus.size(); ++index) {
    threads[index] = std::jthread([&, index] {
      cpu_set_t one{};
      CPU_SET(cpus[index], &one);
      sched_setaffinity(0, sizeof one, &one);
      read_as_streams(lines.subspan(index * share, share), streams);
    });
  }
  threads.clear();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return static_cast<double>(passes * lines.size_bytes()) / taken.count();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const size_t bytes = std::stoull(argv[1]);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 1;
  madvise(memory, bytes, MADV_HUGEPAGE);
  std::memset(memory, 1, bytes);

  const std::span lines(static_cast<const Line*>(memory), bytes / sizeof(Line));
  double best = 0;
  for (const size_t streams : {1, 2, 4, 8, 12})
    best = std::max(best, bytes_per_second(lines, streams));
  std::cout << best << '\n';
}
