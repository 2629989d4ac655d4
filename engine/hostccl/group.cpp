#include "engine/hostccl/group.h"

#include <algorithm>
#include <future>
#include <memory>
#include <utility>

#include "engine/hostccl/stream.h"

namespace llmbench::hostccl {
namespace {

// The transfers that one group put on one stream: the stand-in for a fused NCCL kernel.
struct Kernel {
  cudaStream_t stream;
  std::vector<Transfer> transfers;

  bool advance() {
    bool moved = false;
    for (Transfer& transfer : transfers) moved |= transfer.advance();
    return moved;
  }

  static void run(void* argument) {
    const std::unique_ptr<Kernel> kernel(static_cast<Kernel*>(argument));
    std::vector<Transfer>& transfers = kernel->transfers;
    while (!transfers.empty()) {
      const Communicator& first = transfers.front().communicator();
      const bool one_doorbell = std::ranges::all_of(
          transfers, [&](const Transfer& transfer) { return &transfer.communicator() == &first; });
      constexpr timespec millisecond{.tv_nsec = 1'000'000};
      first.doorbell().wait([&] { return kernel->advance(); },
                            one_doorbell ? nullptr : &millisecond);
      std::erase_if(transfers, std::mem_fn(&Transfer::ended));
    }
  }
};

void run_side_by_side(const std::vector<std::function<void()>>& setups) {
  if (setups.empty()) return;
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < setups.size(); ++i) {
    others.push_back(std::async(std::launch::async, setups[i]));
  }
  setups.front()();
  for (auto& other : others) other.get();
}

}  // namespace

Group& Group::of_this_thread() {
  thread_local Group group;
  return group;
}

void Group::close() {
  if (depth_ == 0) throw Error(ncclInvalidUsage, "ncclGroupEnd has no ncclGroupStart");
  if (--depth_ == 0) launch();
}

void Group::add(Transfer transfer) {
  if (transfer.call().count == 0 && !transfer.call().is_p2p()) return;
  transfers_.push_back(std::move(transfer));
  if (depth_ == 0) launch();
}

void Group::add(std::function<void()> setup) {
  setups_.push_back(std::move(setup));
  if (depth_ == 0) launch();
}

void Group::fail(ncclResult_t result) {
  if (depth_ > 0) failure_ = result;
}

void Group::launch() {
  const auto setups = std::exchange(setups_, {});
  auto transfers = std::exchange(transfers_, {});
  if (const ncclResult_t failure = std::exchange(failure_, ncclSuccess)) {
    throw Error(failure, "a call in the group failed");
  }
  run_side_by_side(setups);
  for (const Transfer& transfer : transfers) transfer.offer_connections();
  for (const Transfer& transfer : transfers) transfer.await_connections();

  std::vector<Kernel> kernels;
  for (Transfer& transfer : transfers) {
    cudaStream_t stream = transfer.call().stream;
    auto kernel = std::ranges::find(kernels, stream, &Kernel::stream);
    if (kernel == kernels.end()) kernel = kernels.insert(kernel, {stream});
    transfer.enqueued();
    kernel->transfers.push_back(std::move(transfer));
  }
  for (Kernel& kernel : kernels) {
    Stream& stream = Stream::from_handle(kernel.stream);
    stream.launch(Kernel::run, new Kernel(std::move(kernel)));
  }
}

}  // namespace llmbench::hostccl
