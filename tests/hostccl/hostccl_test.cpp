#include "engine/hostccl/hostccl.h"

#include <unistd.h>

#include <barrier>
#include <cstdlib>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/process.h"

namespace llmbench {
namespace {

using test::eventually;
using testing::Each;
using testing::ElementsAre;

struct Rank {
  int rank;
  int size;
  ncclComm_t comm;
  cudaStream_t stream;

  void finish(ncclResult_t result) const {
    ASSERT_EQ(result, ncclSuccess) << ncclGetLastError(comm);
    hostcclStreamSynchronize(stream);
  }

  // Also makes the first connection, after which no collective blocks the host.
  int sum(int value) const {
    finish(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, comm, stream));
    return value;
  }
};

// Runs `body` on a thread per rank, then aborts the communicator to release anything stuck.
void on_ranks(int size, const std::function<void(const Rank&)>& body) {
  ncclUniqueId id{};
  ASSERT_EQ(ncclGetUniqueId(&id), ncclSuccess);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int number = 0; number < size; ++number) {
    threads.emplace_back([&, number] {
      Rank rank{number, size};
      ASSERT_EQ(ncclCommInitRank(&rank.comm, size, id, number), ncclSuccess);
      hostcclStreamCreate(&rank.stream);
      body(rank);
      ncclCommAbort(rank.comm);
      hostcclStreamDestroy(rank.stream);
    });
  }
}

// Whether some stream thread is in the system call that only a doorbell makes: a futex wait that
// is not private to the process.
bool a_stream_sleeps_on_a_peer() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::istringstream call(test::read_file(task.path() / "syscall"));
    std::string number, address, operation;
    call >> number >> address >> operation;
    if (test::read_file(task.path() / "comm") == "hostccl-stream\n" && number == "202" &&
        operation == "0x0") {
      return true;
    }
  }
  return false;
}

// Ranks and elements per block. The largest overflows a channel several times.
class Collectives : public testing::TestWithParam<std::tuple<int, int>> {
 protected:
  using Values = std::vector<int>;

  const int size = std::get<0>(GetParam());
  const int count = std::get<1>(GetParam());
  const int root = size - 1;

  Values block(int owner, int number = 0) const {
    Values values(count);
    std::iota(values.begin(), values.end(), 1'000'003 * owner + 7919 * number);
    return values;
  }

  Values joined(const std::function<Values(int)>& block_of) const {
    Values values;
    for (int peer = 0; peer < size; ++peer)
      std::ranges::copy(block_of(peer), std::back_inserter(values));
    return values;
  }

  Values total(int number = 0) const {
    Values sums(count);
    for (int peer = 0; peer < size; ++peer) {
      std::ranges::transform(sums, block(peer, number), sums.begin(), std::plus());
    }
    return sums;
  }
};

INSTANTIATE_TEST_SUITE_P(Shapes, Collectives,
                         testing::Combine(testing::Values(1, 2, 5), testing::Values(1, 200'003)));

TEST_P(Collectives, Reductions) {
  on_ranks(size, [&](const Rank& on) {
    Values data = block(on.rank);
    Values out(count);
    on.finish(ncclReduce(data.data(), on.rank == root ? out.data() : nullptr, count, ncclInt32,
                         ncclSum, root, on.comm, on.stream));
    EXPECT_TRUE(out == (on.rank == root ? total() : Values(count)));

    on.finish(
        ncclAllReduce(data.data(), data.data(), count, ncclInt32, ncclSum, on.comm, on.stream));
    EXPECT_TRUE(data == total());

    data = joined([&](int peer) { return block(on.rank, peer); });
    int* own = data.data() + on.rank * count;
    on.finish(ncclReduceScatter(data.data(), own, count, ncclInt32, ncclSum, on.comm, on.stream));
    EXPECT_TRUE(Values(own, own + count) == total(on.rank));
  });
}

TEST_P(Collectives, Copies) {
  on_ranks(size, [&](const Rank& on) {
    Values one = block(on.rank);
    Values all(size * count);
    const Values everyones = joined([&](int peer) { return block(peer); });
    on.finish(ncclGather(one.data(), all.data(), count, ncclInt32, root, on.comm, on.stream));
    EXPECT_EQ(all == everyones, on.rank == root);
    on.finish(ncclAllGather(one.data(), all.data(), count, ncclInt32, on.comm, on.stream));
    EXPECT_TRUE(all == everyones);
    on.finish(ncclBcast(one.data(), count, ncclInt32, root, on.comm, on.stream));
    EXPECT_TRUE(one == block(root));

    const Values for_each_peer = joined([&](int peer) { return block(on.rank, peer); });
    on.finish(
        ncclScatter(for_each_peer.data(), one.data(), count, ncclInt32, root, on.comm, on.stream));
    EXPECT_TRUE(one == block(root, on.rank));
    on.finish(ncclAlltoAll(for_each_peer.data(), all.data(), count, ncclInt32, on.comm, on.stream));
    EXPECT_TRUE(all == joined([&](int peer) { return block(peer, on.rank); }));
  });
}

TEST_P(Collectives, GroupedRingOfSendsDoesNotDeadlock) {
  on_ranks(size, [&](const Rank& on) {
    const int previous = (on.rank + size - 1) % size;
    const std::array sent{block(on.rank, 0), block(on.rank, 1)};
    std::array received{Values(count), Values(count)};
    ncclGroupStart();
    ncclGroupStart();
    for (const Values& data : sent)
      ncclSend(data.data(), count, ncclInt32, (on.rank + 1) % size, on.comm, on.stream);
    ncclGroupEnd();
    for (Values& data : received)
      ncclRecv(data.data(), count, ncclInt32, previous, on.comm, on.stream);
    on.finish(ncclGroupEnd());
    EXPECT_TRUE(received == (std::array{block(previous, 0), block(previous, 1)}));
  });
}

template <typename T>
std::vector<T> reduce_each_way(ncclDataType_t type, std::array<T, 3> by_rank) {
  std::vector<T> results;
  on_ranks(3, [&](const Rank& on) {
    for (const ncclRedOp_t op : {ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg}) {
      T result{};
      on.finish(ncclAllReduce(&by_rank.at(on.rank), &result, 1, type, op, on.comm, on.stream));
      if (on.rank == 1) results.push_back(result);
    }
  });
  return results;
}

TEST(Hostccl, ReducesEveryTypeEveryWay) {
  EXPECT_THAT(reduce_each_way<int8_t>(ncclInt8, {-2, 3, 5}), ElementsAre(6, -30, 5, -2, 2));
  EXPECT_THAT(reduce_each_way<uint8_t>(ncclUint8, {200, 2, 2}), ElementsAre(204, 32, 200, 2, 68));
  EXPECT_THAT(reduce_each_way<int32_t>(ncclInt32, {-2, 3, 5}), ElementsAre(6, -30, 5, -2, 2));
  EXPECT_THAT(reduce_each_way<uint32_t>(ncclUint32, {1, 3, 5}), ElementsAre(9, 15, 5, 1, 3));
  EXPECT_THAT(reduce_each_way<int64_t>(ncclInt64, {-2, 3, 5}), ElementsAre(6, -30, 5, -2, 2));
  EXPECT_THAT(reduce_each_way<uint64_t>(ncclUint64, {1, 3, 5}), ElementsAre(9, 15, 5, 1, 3));
  EXPECT_THAT(reduce_each_way<float>(ncclFloat32, {-2, 3, 0.5}), ElementsAre(1.5, -3, 3, -2, 0.5));
  EXPECT_THAT(reduce_each_way<double>(ncclFloat64, {-2, 3, 0.5}), ElementsAre(1.5, -3, 3, -2, 0.5));
  // The same numbers, as bits.
  EXPECT_THAT(reduce_each_way<uint16_t>(ncclFloat16, {0xc000, 0x4200, 0x3800}),
              ElementsAre(0x3e00, 0xc200, 0x4200, 0xc000, 0x3800));
  EXPECT_THAT(reduce_each_way<uint16_t>(ncclBfloat16, {0xc000, 0x4040, 0x3f00}),
              ElementsAre(0x3fc0, 0xc040, 0x4040, 0xc000, 0x3f00));
}

TEST(Hostccl, SplitOrdersByKeyAndLeavesOutNoColor) {
  on_ranks(5, [](const Rank& on) {
    Rank child = on;
    const int color = on.rank == 4 ? ncclSplitNoColor : on.rank % 2;
    ASSERT_EQ(ncclCommSplit(on.comm, color, -on.rank, &child.comm, nullptr), ncclSuccess);
    ASSERT_EQ(child.comm == nullptr, on.rank == 4);
    if (child.comm == nullptr) return;
    ncclCommCount(child.comm, &child.size);
    ncclCommUserRank(child.comm, &child.rank);
    EXPECT_EQ(std::pair(child.size, child.rank), std::pair(2, on.rank < 2 ? 1 : 0));
    EXPECT_EQ(child.sum(on.rank), color == 0 ? 2 : 4);
    ncclCommDestroy(child.comm);
  });
}

TEST(Hostccl, OneThreadDrivesAllRanksInAGroup) {
  std::array<ncclComm_t, 3> comms{};
  std::array values{1, 2, 3};
  ASSERT_EQ(ncclCommInitAll(comms.data(), 3, nullptr), ncclSuccess);
  ncclGroupStart();
  for (int rank = 0; rank < 3; ++rank) {
    ncclAllReduce(&values.at(rank), &values.at(rank), 1, ncclInt32, ncclSum, comms.at(rank),
                  nullptr);
  }
  ASSERT_EQ(ncclGroupEnd(), ncclSuccess);
  hostcclStreamSynchronize(nullptr);
  EXPECT_THAT(values, Each(6));
  for (ncclComm_t comm : comms) ncclCommDestroy(comm);
}

TEST(Hostccl, ACallReturnsAtOnceThenSleepsUntilItsPeerComes) {
  std::latch seen_asleep(1);
  on_ranks(2, [&](const Rank& on) {
    int value = on.sum(1);
    if (on.rank == 1) seen_asleep.wait();
    ASSERT_EQ(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, on.comm, on.stream),
              ncclSuccess);
    if (on.rank == 0) {
      EXPECT_TRUE(eventually(a_stream_sleeps_on_a_peer));
      EXPECT_EQ(hostcclStreamQuery(on.stream), ncclInProgress);
      seen_asleep.count_down();
    }
    hostcclStreamSynchronize(on.stream);
    EXPECT_EQ(value, 4);
  });
}

TEST(Hostccl, ASmallSendFinishesBeforeItsReceiveIsPosted) {
  std::latch sent(1);
  on_ranks(2, [&](const Rank& on) {
    for (const int message : {1, 2}) {  // the first connects
      int value = on.rank == 0 ? message : 0;
      if (on.rank == 1 && message == 2) sent.wait();
      on.finish(on.rank == 0 ? ncclSend(&value, 1, ncclInt32, 1, on.comm, on.stream)
                             : ncclRecv(&value, 1, ncclInt32, 0, on.comm, on.stream));
      EXPECT_EQ(value, message);
    }
    if (on.rank == 0) sent.count_down();
  });
}

TEST(Hostccl, AMismatchReturnsSuccessAndHangsUntilAborted) {
  std::array<int, 2> values{};
  std::barrier both(2);
  on_ranks(2, [&](const Rank& on) {
    on.sum(1);
    int* value = &values.at(on.rank);
    EXPECT_EQ(ncclAllReduce(value, value, 1, ncclInt32, on.rank == 0 ? ncclSum : ncclMax, on.comm,
                            on.stream),
              ncclSuccess);
    both.arrive_and_wait();
    EXPECT_TRUE(eventually(a_stream_sleeps_on_a_peer));
    EXPECT_EQ(hostcclStreamQuery(on.stream), ncclInProgress);
    both.arrive_and_wait();
  });
}

TEST(Hostccl, AMismatchCanCorruptInstead) {
  setenv("HOSTCCL_ON_MISMATCH", "corrupt", 1);
  on_ranks(2, [](const Rank& on) {
    int value = 3 + on.rank;
    on.finish(ncclAllReduce(&value, &value, 1, ncclInt32, on.rank == 0 ? ncclSum : ncclMax, on.comm,
                            on.stream));
    EXPECT_EQ(value, on.rank == 0 ? 7 : 4);
  });
  unsetenv("HOSTCCL_ON_MISMATCH");
}

TEST(Hostccl, ItsSharedMemoryNeverHasAName) {
  on_ranks(2, [](const Rank&) {
    EXPECT_THAT(test::read_file("/proc/self/maps"),
                testing::ContainsRegex("/dev/shm/#[0-9]+ \\(deleted\\)"));
  });
}

TEST(Hostccl, ARankOnItsOwnTakesNoSharedMemory) {
  on_ranks(1, [](const Rank&) {
    EXPECT_THAT(test::read_file("/proc/self/maps"), testing::Not(testing::HasSubstr("/dev/shm")));
  });
}

TEST(Hostccl, BadArgumentsGiveTheResultsThatNcclGives) {
  int value = 0;
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
  ncclGroupStart();
  EXPECT_EQ(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, nullptr, nullptr),
            ncclInvalidArgument);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
  EXPECT_EQ(ncclCommDestroy(nullptr), ncclSuccess);
  ncclComm_t comm = nullptr;
  EXPECT_EQ(ncclCommInitRank(&comm, 2, {}, 2), ncclInvalidArgument);
  on_ranks(1, [&](const Rank& on) {
    EXPECT_EQ(ncclBcast(&value, 1, ncclInt32, 1, on.comm, on.stream), ncclInvalidArgument);
    EXPECT_THAT(ncclGetLastError(on.comm), testing::HasSubstr("root"));
    EXPECT_EQ(on.sum(5), 5);
  });
}

TEST(Hostccl, CallsOnDifferentStreamsKeepTheirOrder) {
  on_ranks(2, [](const Rank& on) {
    std::vector<int> first(1 << 18, 1);
    std::vector<int> second(1 << 18, 100);
    ncclAllReduce(first.data(), first.data(), first.size(), ncclInt32, ncclSum, on.comm, nullptr);
    on.finish(ncclAllReduce(second.data(), second.data(), second.size(), ncclInt32, ncclSum,
                            on.comm, on.stream));
    hostcclStreamSynchronize(nullptr);
    EXPECT_EQ(std::ranges::count(first, 2) + std::ranges::count(second, 200), 2 << 18);
  });
}

}  // namespace
}  // namespace llmbench
