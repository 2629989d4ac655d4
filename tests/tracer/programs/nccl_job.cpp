// Small NCCL programs, linked in the ordinary way, with a thread for each rank.
// Usage: nccl_job MODE [ARGUMENT]. Tests find lines by the `site:` comments.

#include <alloca.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "engine/device/nvtx.h"
#include "engine/hostccl/hostccl.h"

namespace {

using llmbench::engine::NvtxRange;

struct Rank {
  int number;
  ncclComm_t comm;
  cudaStream_t stream;
  std::array<float, 64> data;

  void sum(size_t count, ncclComm_t over = nullptr) {
    ncclAllReduce(data.data(), data.data(), count, ncclFloat32, ncclSum, over ? over : comm,
                  stream);
  }
  void wait() const { hostcclStreamSynchronize(stream); }
};

void on_ranks(int size, const std::function<void(Rank&)>& body) {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int number = 0; number < size; ++number) {
    threads.emplace_back([&, number] {
      Rank rank{number};
      ncclCommInitRank(&rank.comm, size, id, number);
      hostcclStreamCreate(&rank.stream);
      body(rank);
      hostcclStreamDestroy(rank.stream);
      ncclCommDestroy(rank.comm);
    });
  }
}

[[gnu::noinline]] void innermost(Rank& rank) {
  ncclBcast(rank.data.data(), 5, ncclInt64, 1, rank.comm, rank.stream);  // site: innermost
}

// Its frame has no fixed size, so it can be unwound only through the frame pointer.
[[gnu::noinline]] void variable_frame(Rank& rank, size_t bytes) {
  *static_cast<volatile char*>(alloca(bytes)) = 0;
  innermost(rank);  // site: variable_frame
}

[[gnu::always_inline]] inline void inlined(Rank& rank, size_t bytes) {
  variable_frame(rank, bytes);  // site: inlined
}

[[gnu::noinline]] void outermost(Rank& rank, size_t bytes) {
  inlined(rank, bytes);  // site: outermost
}

void tour(Rank& rank) {
  const NvtxRange whole("tour");
  float* data = rank.data.data();
  {
    const NvtxRange inner("inner");
    ncclReduce(data, data, 3, ncclBfloat16, ncclMax, 1, rank.comm, rank.stream);
  }
  for (const size_t bytes : {16, 4096}) outermost(rank, bytes + rank.number);
  rank.sum(0);
  ncclBcast(data, 1, ncclInt8, 9, rank.comm, rank.stream);  // refused: there is no such root
  if (rank.number == 0) {  // a refused group, none of which is launched
    ncclGroupStart();
    rank.sum(9);
    ncclBcast(data, 1, ncclInt8, 9, rank.comm, rank.stream);
    ncclGroupEnd();
  }
  ncclGroupStart();
  ncclSend(data, 2, ncclInt32, 1 - rank.number, rank.comm, rank.stream);
  ncclRecv(data + 8, 2, ncclInt32, 1 - rank.number, rank.comm, rank.stream);
  ncclGroupEnd();
  ncclComm_t reversed = nullptr;
  ncclGroupStart();
  ncclCommSplit(rank.comm, 0, -rank.number, &reversed, nullptr);
  ncclGroupEnd();
  rank.sum(4, reversed);
  rank.sum(6);
  ncclCommDestroy(reversed);
}

void one_thread() {
  std::array<ncclComm_t, 3> comms{};
  std::array<int, 3> values{};
  ncclCommInitAll(comms.data(), 3, nullptr);
  ncclGroupStart();
  for (int i = 0; i < 3; ++i)
    ncclAllReduce(&values.at(i), &values.at(i), 1, ncclInt32, ncclSum, comms.at(i), nullptr);
  ncclGroupEnd();
  for (ncclComm_t comm : comms) ncclCommDestroy(comm);
}

// The main thread makes one communicator, and each rank's thread a second, last rank first.
void late_threads() {
  std::array<ncclComm_t, 3> comms{};
  ncclCommInitAll(comms.data(), 3, nullptr);
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  std::array<std::jthread, 3> threads;
  for (int rank = 2; rank >= 0; --rank) {
    threads.at(rank) = std::jthread([&id, rank] {
      ncclComm_t second = nullptr;
      ncclCommInitRank(&second, 3, id, rank);
      ncclCommDestroy(second);
    });
  }
  for (std::jthread& thread : threads) thread.join();
  for (ncclComm_t comm : comms) ncclCommDestroy(comm);
}

// Rank 1 never joins.
void grouped_init() {
  ncclUniqueId id{};
  ncclGetUniqueId(&id);
  std::array<ncclComm_t, 3> comms{};
  ncclGroupStart();
  for (const int rank : {0, 2}) ncclCommInitRank(&comms.at(rank), 3, id, rank);
  ncclGroupEnd();
}

// Ranks 0 and 1 work on for ever, while 2 waits for 3.
void one_pair_hangs(Rank& rank) {
  ncclComm_t pair = nullptr;
  ncclCommSplit(rank.comm, rank.number / 2, 0, &pair, nullptr);
  if (rank.number == 3) pause();
  for (int step = 0; step < 100'000; ++step) {
    rank.sum(1, pair);
    rank.wait();
    usleep(1000);
  }
}

// Each call's fields follow from its number, which goes to `counter_file` once it has been made.
void until_killed(const char* counter_file) {
  auto* made = static_cast<std::atomic<uint64_t>*>(
      mmap(nullptr, 8, PROT_WRITE, MAP_SHARED, open(counter_file, O_RDWR), 0));
  for (uint64_t number = 1; number < uint64_t{1} << 30; ++number) {
    ncclCommDestroy(nullptr);
    made->store(2 * number - 1);
    ncclReduce(nullptr, nullptr, number, static_cast<ncclDataType_t>(number % 10),
               static_cast<ncclRedOp_t>(number % 5), static_cast<int>(number % 1000), nullptr,
               reinterpret_cast<cudaStream_t>(~number));
    made->store(2 * number);
  }
}

void fork_and_exec(const char* program) {
  int version = 0;
  ncclGetVersion(&version);
  if (fork() == 0) {
    ncclMemFree(nullptr);
    execl(program, program, "version", nullptr);
  }
  wait(nullptr);
  ncclGetVersion(&version);
}

// Rank 1 has a wrong size early on, and the job runs on for longer than a ring remembers.
void overwritten_mismatch(Rank& rank) {
  for (int call = 0; call < 270'000; ++call) rank.sum(call == 5 && rank.number == 1 ? 2 : 1);
}

void allocate_twice_and_free_once() {
  std::array<void*, 2> buffers{};
  for (void*& buffer : buffers) ncclMemAlloc(&buffer, 4096);
  ncclMemFree(buffers[0]);
  static void* volatile kept = nullptr;  // from the leak checker
  kept = kept != nullptr ? kept : buffers[1];
}

// More threads come and go than the trace has slots, and then two stay inside ranges.
void stay_in_ranges(Rank& /*rank*/) {
  for (int i = 0; i < 600; ++i) std::jthread([] { const NvtxRange range("gone"); });
  const std::jthread other([] {
    const NvtxRange range("kernel");
    pause();
  });
  const NvtxRange outer("outer");
  {
    const NvtxRange inner("closed");
  }
  ncclMemFree(nullptr);
  pause();
}

void steps(Rank& rank, const std::function<void()>& at_fifth) {
  for (int step = 1; step <= 8; ++step) {
    if (step == 5) at_fifth();
    rank.sum(8);  // site: step
    rank.wait();
  }
}

void both_receive(Rank& rank) {
  if (rank.number < 2)
    ncclRecv(rank.data.data(), 1, ncclInt8, 1 - rank.number, rank.comm, rank.stream);
}

void serve_nothing(Rank& rank) {
  rank.sum(1);
  rank.wait();
  if (char byte = 0; rank.number == 0 && read(open(std::getenv("ORDERS"), O_RDONLY), &byte, 1) < 0)
    return;
  ncclBcast(rank.data.data(), 1, ncclInt8, 0, rank.comm, rank.stream);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const auto stepping = [](const std::function<void(Rank&)>& trouble) {
    on_ranks(3, [&](Rank& rank) { steps(rank, [&] { trouble(rank); }); });
  };
  const std::map<std::string, std::function<void()>> modes{
      {"tour", [] { on_ranks(2, tour); }},
      {"one-thread", one_thread},
      {"late-threads", late_threads},
      {"grouped-init", grouped_init},
      {"one-pair-hangs", [] { on_ranks(4, one_pair_hangs); }},
      {"until-killed", [&] { until_killed(argv[2]); }},
      {"fork-and-exec", [&] { fork_and_exec(argv[0]); }},
      {"version", [] { ncclCommAbort(nullptr); }},
      {"many",
       [&] {
         on_ranks(2, [&](Rank& rank) {
           for (int i = std::stoi(argv[2]); i > 0; --i) rank.sum(1);
         });
       }},
      {"overwritten-mismatch", [] { on_ranks(3, overwritten_mismatch); }},
      {"memory", [] { on_ranks(1, [](Rank&) { allocate_twice_and_free_once(); }); }},
      {"stay-in-ranges", [] { on_ranks(1, stay_in_ranges); }},
      {"healthy", [&] { stepping([](Rank&) {}); }},
      {"wrong-size",
       [&] {
         stepping([](Rank& rank) {
           if (rank.number == 1) rank.sum(7);
         });
       }},
      {"missing",
       [&] {
         stepping([](Rank& rank) {
           if (rank.number == 2) pause();
         });
       }},
      {"stuck-kernel",
       [&] {
         stepping([](Rank& rank) {
           if (rank.number == 1) hostcclStreamLaunch(rank.stream, [](void*) { pause(); }, nullptr);
         });
       }},
      {"both-receive", [&] { stepping(both_receive); }},
      {"idle", [] { on_ranks(3, serve_nothing); }},
  };
  modes.at(argv[1])();
}
