// What NCCL tells a profiler plugin, and from which threads, after enqueue.cc, proxy.cc and
// transport/profiler.cc. Ranks are threads of one process.
//
// MODEL_NCCL_VERSION picks the release. Up to 2.30 the proxy's count of work lags as NCCL's does,
// and 2.29 and 2.30 give no task for a broadcast, unless NCCL_ALLGATHERV_ENABLE is 0.
// MODEL_NCCL_QUIRK may be "nonblocking", where another thread launches; "symmetric", where an
// all-gather has no task; "collnet", where its task claims no channel; "lossy", where the second
// work's start is missed; or "opaque", where the plugin cannot find the device's numbers.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string>
#include <utility>

#include "engine/abi/nccl_profiler.h"
#include "tests/tracer/programs/model_cuda.h"

namespace {

namespace abi = llmbench::abi;
namespace event = abi::profiler_event;
using namespace llmbench::test::model;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

const int release = std::stoi(variable("MODEL_NCCL_VERSION"));
const std::string quirk = variable("MODEL_NCCL_QUIRK");
const bool hides_broadcasts =
    release >= 22900 && release < 23100 && variable("NCCL_ALLGATHERV_ENABLE") != "0";
constexpr int max_channels = 8;

struct Slot {
  uint64_t number;
  uint64_t time_ns;
};
using Rings = std::array<std::array<Slot, 64>, max_channels>;

struct Task {
  std::string function;
  size_t count;
  int peer;
  void* buffer;
  void* call;  // the plugin's handle
  std::array<uint64_t, max_channels> numbers;

  bool is_transfer() const { return function == "Send" || function == "Recv"; }
  bool is_hidden() const { return hides_broadcasts && function == "Broadcast"; }
  uint8_t channels_claimed() const { return count > 4096 ? max_channels : 1; }

  // A transfer is cut into whole pages, of 1,024 elements.
  uint8_t channels() const {
    if (!is_transfer()) return channels_claimed();
    const size_t part = ((count - 1) / channels_claimed() / 1024 + 1) * 1024;
    return static_cast<uint8_t>((count - 1) / part + 1);
  }
};
using Plan = std::vector<Task>;

int event_mask = 0;
std::array<uint64_t, 8> kernels_begun{};  // by rank

thread_local int group_depth = 0;
thread_local Plan group;
thread_local std::pair<ncclComm_t, Stream*> group_target;

}  // namespace

struct ncclComm {
  void attach_plugin() {
    void* library = dlopen(variable("NCCL_PROFILER_PLUGIN").c_str(), RTLD_NOW);
    if (library == nullptr || release < 22700) return;
    constexpr uint64_t hash = 0xfeed;
    if (release >= 22800) {
      plugin = *static_cast<abi::Profiler*>(dlsym(library, "ncclProfiler_v5"));
      plugin.init(&context, hash, &event_mask, nullptr, 1, size, rank, nullptr);
    } else {
      const auto& old = *static_cast<abi::ProfilerV4*>(dlsym(library, "ncclProfiler_v4"));
      old.init(&context, &event_mask, nullptr, hash, 1, size, rank, nullptr);
      plugin = {old.name, nullptr, old.start_event, old.stop_event, old.record_state, old.finalize};
    }
  }

  void start(abi::ProfilerEvent description, void** handle) const {
    if ((event_mask & description.type) == 0) return;
    if (release < 22800) description.type |= ~uint64_t{0xff};  // padding
    plugin.start_event(context, handle, &description);
  }

  void count_work(Task& task) {
    for (int channel = 0; channel < task.channels(); ++channel)
      task.numbers.at(channel) = ++proxy_counts.at(channel);
  }

  // On the launching thread, or in a callback.
  void report(Plan plan, bool replayed) {
    std::erase_if(plan, std::mem_fn(&Task::is_hidden));
    // What the plugin knows by a transfer's replay should not depend on how busy the machine is.
    if (replayed && !plan.empty() && plan[0].is_transfer()) proxy.drain();
    void* group_handle = nullptr;
    if (release < 22800 && event_mask != 0) {
      abi::ProfilerEvent description{.type = event::group};
      plugin.start_event(context, &group_handle, &description);
    }
    for (Task& task : plan) {
      if (release >= 23100 || (replayed && last_was_capture)) count_work(task);
      abi::ProfilerEvent description{.parent = task.call, .rank = rank};
      const char* function = task.function.c_str();
      if (task.is_transfer()) {
        description.type = event::p2p;
        description.p2p = {function,   task.buffer, "ncclFloat32",
                           task.count, task.peer,   task.channels_claimed()};
      } else {
        description.type = event::coll;
        description.coll = {0,          function,  task.buffer, task.buffer,
                            task.count, task.peer, "ncclInt8",  task.channels()};
        if (quirk == "collnet" && task.function == "AllGather") description.coll.channels = 0;
      }
      task.call = nullptr;
      if (release >= 22800 || group_handle != nullptr) start(description, &task.call);
    }
    if ((event_mask & event::kernel_channel) == 0) return;
    for (const Task& task : plan) {
      for (uint8_t channel = 0; channel < task.channels(); ++channel)
        proxy.push([=, this] { watch(task, channel); });
    }
  }

  void watch(const Task& task, uint8_t channel) {
    if (quirk != "opaque") state = {&started, &finished, {}, state.handle};
    const uint64_t number = task.numbers.at(channel);
    const auto time_in = [&](const Rings& rings) {
      Slot slot{};
      await([&] { return (slot = rings.at(channel).at(number % 64)).number >= number || aborted; });
      return slot.time_ns;
    };
    abi::ProfilerEvent description{.type = event::kernel_channel, .parent = task.call};
    description.kernel_channel = {channel, time_in(started)};
    if (aborted) return;
    if (quirk != "lossy" || ++works_watched != 2) start(description, &state.handle);
    abi::ProfilerStateArguments stop{time_in(finished)};
    if (state.handle != nullptr && !aborted)
      plugin.record_state(state.handle, abi::profiler_state_kernel_channel_stop, &stop);
  }

  // A kernel ends once every rank has begun as many, or at an abort.
  void execute(const Plan& plan) {
    const auto publish = [&](Rings& rings, std::array<uint64_t, max_channels> counts) {
      const uint64_t now = std::chrono::system_clock::now().time_since_epoch().count();
      for (const Task& task : plan) {
        for (int channel = 0; channel < task.channels(); ++channel) {
          const uint64_t number = ++counts.at(channel);
          rings.at(channel).at(number % 64) = {number, now};
        }
      }
      return counts;
    };
    change([&] {
      publish(started, device_counts);
      ++kernels_begun.at(rank);
    });
    await([&] {
      return aborted || *std::min_element(kernels_begun.begin(), kernels_begun.begin() + size) >=
                            kernels_begun.at(rank);
    });
    change([&] { device_counts = publish(finished, device_counts); });
  }

  void launch(Plan plan, Stream& stream) {
    std::ranges::stable_sort(plan, std::greater(), &Task::count);
    if (quirk == "symmetric" && plan[0].function == "AllGather") plan.clear();
    const bool captured = stream.capturing != nullptr;
    last_was_capture = captured;
    for (Task& task : plan) {
      if ((!captured && release < 23100) || task.is_hidden()) count_work(task);
    }
    const Job kernel = [=, this] { execute(plan); };
    if (captured || stream.host.is_busy())
      return stream.run_after_callback([=, this] { report(plan, captured); }, kernel);
    stream.run(kernel);
    report(plan, false);
  }

  int size;
  int rank;
  abi::Profiler plugin{};
  void* context = nullptr;
  int works_watched = 0;
  std::atomic<bool> aborted = false;
  std::atomic<bool> last_was_capture = false;
  std::array<uint64_t, max_channels> proxy_counts{};
  std::array<uint64_t, max_channels> device_counts{};
  Rings started{};
  Rings finished{};
  struct {
    Rings* started;
    Rings* finished;
    std::array<uint64_t, 30> other_fields;
    void* handle;  // stays from one piece of work to the next
  } state{};
  Queue proxy;
};

namespace {

ncclResult_t end_group() {
  if (--group_depth > 0 || group.empty()) return ncclSuccess;
  const Job launch = [plan = std::exchange(group, {}), target = group_target] {
    target.first->launch(plan, *target.second);
  };
  quirk == "nonblocking" ? std::thread(launch).join() : launch();
  return ncclSuccess;
}

ncclResult_t enqueue(Task task, ncclComm_t comm, cudaStream_t stream) {
  // A proxy that a busy machine left a whole ring behind would read times that go backwards, and
  // the tracer would rightly stop believing them.
  comm->proxy.await_fewer_than(32);
  const bool captured = stream_of(stream).capturing != nullptr;
  abi::ProfilerEvent api{.type = task.is_transfer() ? event::p2p_api : event::coll_api};
  if (task.is_transfer()) {
    api.p2p_api = {task.function.c_str(), task.count, "ncclFloat32", stream, captured};
  } else {
    api.coll_api = {task.function.c_str(), task.count, "ncclFloat32", task.peer, stream, captured};
  }
  comm->start(api, &task.call);
  ++group_depth;
  group.push_back(task);
  group_target = {comm, &stream_of(stream)};
  return end_group();
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = release;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId /*id*/, int rank) {
  *comm = new ncclComm{size, rank};
  (*comm)->attach_plugin();
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  *size = comm->size;
  return ncclSuccess;
}

// It waits for the proxy, as NCCL's does. The memory stays, for the model's threads.
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  comm->proxy.drain();
  return comm->plugin.finalize != nullptr ? comm->plugin.finalize(comm->context) : ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  change([&] { comm->aborted = true; });
  comm->proxy.drain();
  return comm->plugin.finalize(comm->context);
}

// It makes no child.
ncclResult_t ncclCommShrink(ncclComm_t comm, int* /*excluded*/, int /*excluded_count*/,
                            ncclComm_t* child, ncclConfig_t* /*config*/, int flags) {
  change([&] { comm->aborted = (flags & ncclShrinkAbort) != 0; });
  *child = nullptr;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return end_group();
}

ncclResult_t ncclAllReduce(const void* /*input*/, void* output, size_t count,
                           ncclDataType_t /*type*/, ncclRedOp_t /*op*/, ncclComm_t comm,
                           cudaStream_t stream) {
  return enqueue({"AllReduce", count, 0, output}, comm, stream);
}

// The tasks of these two count bytes. Every type here has four.
ncclResult_t ncclAllGather(const void* /*input*/, void* output, size_t count,
                           ncclDataType_t /*type*/, ncclComm_t comm, cudaStream_t stream) {
  return enqueue({"AllGather", 4 * count, 0, output}, comm, stream);
}

ncclResult_t ncclBroadcast(const void* /*input*/, void* output, size_t count,
                           ncclDataType_t /*type*/, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return enqueue({"Broadcast", 4 * count, root, output}, comm, stream);
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t /*type*/, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return enqueue({"Send", count, peer, const_cast<void*>(input)}, comm, stream);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t /*type*/, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return enqueue({"Recv", count, peer, output}, comm, stream);
}

extern "C"
    [[gnu::alias("ncclAllReduce")]] decltype(ncclAllReduce) pncclAllReduce;  // NOLINT(*-naming)
