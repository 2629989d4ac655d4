#include "engine/hostccl/profiler.h"

#include <dlfcn.h>

#include <chrono>
#include <cstdlib>
#include <string>

namespace llmbench::hostccl {
namespace {

namespace event = abi::profiler_event;

constexpr std::array<const char*, function_count> function_names{
    "Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce",
    "AlltoAll",  "Gather", "Scatter",   "Send",          "Recv"};
constexpr std::array<const char*, ncclNumTypes> type_names{
    "ncclInt8",    "ncclUint8",    "ncclInt32",      "ncclUint32",
    "ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
    "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};

const char* name_of(Function function) {
  return function_names.at(static_cast<size_t>(function));
}

const abi::Profiler* load_plugin() {
  const char* name = std::getenv("NCCL_PROFILER_PLUGIN");
  if (name == nullptr || *name == '\0') return nullptr;
  for (const std::string& file :
       {std::string(name), "libnccl-profiler-" + std::string(name) + ".so"}) {
    if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      return static_cast<const abi::Profiler*>(dlsym(library, "ncclProfiler_v5"));
    }
  }
  return nullptr;
}

void discard_log(int /*level*/, unsigned long /*flags*/, const char* /*file*/, int /*line*/,
                 const char* /*format*/, ...) {}

uint64_t device_time_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

Profiler::Profiler(uint64_t comm_hash, int size, int rank) : rank_(rank) {
  static const abi::Profiler* const loaded = load_plugin();
  plugin_ = loaded;
  int mask = 0;
  if (plugin_ == nullptr ||
      plugin_->init(&context_, comm_hash, &mask, nullptr, 1, size, rank, discard_log) != 0) {
    plugin_ = nullptr;
    return;
  }
  // Asking for an event enables its ancestors.
  mask_ = mask;
  if (wants(event::kernel_channel)) mask_ |= event::coll | event::p2p;
  if (wants(event::coll)) mask_ |= event::coll_api;
  if (wants(event::p2p)) mask_ |= event::p2p_api;
}

Profiler::~Profiler() {
  if (plugin_ != nullptr) plugin_->finalize(context_);
}

void* Profiler::instant(abi::ProfilerEvent& event) const {
  void* handle = nullptr;
  if (wants(event.type)) plugin_->start_event(context_, &handle, &event);
  if (handle != nullptr) plugin_->stop_event(handle);
  return handle;
}

void* Profiler::called(const Call& call) const {
  abi::ProfilerEvent api{.type = call.is_p2p() ? event::p2p_api : event::coll_api};
  if (call.is_p2p()) {
    api.p2p_api = {name_of(call.function), call.count, type_names.at(call.type), call.stream};
  } else {
    api.coll_api = {name_of(call.function), call.count, type_names.at(call.type), call.root,
                    call.stream};
  }
  return instant(api);
}

void* Profiler::enqueued(const Call& call, void* api_event) {
  abi::ProfilerEvent task{
      .type = call.is_p2p() ? event::p2p : event::coll, .parent = api_event, .rank = rank_};
  if (call.is_p2p()) {
    task.p2p = {.function = name_of(call.function),
                .buffer = call.output != nullptr ? call.output : const_cast<void*>(call.input),
                .type = type_names.at(call.type),
                .count = call.count,
                .peer = call.root,
                .channels = 1};
  } else {
    task.coll = {.seq = next_seq_.at(static_cast<size_t>(call.function))++,
                 .function = name_of(call.function),
                 .input = call.input,
                 .output = call.output,
                 .count = call.count,
                 .root = call.root,
                 .type = type_names.at(call.type),
                 .channels = 1,
                 .warps = 1,
                 .algorithm = "RING",
                 .protocol = "SIMPLE"};
  }
  return instant(task);
}

void* Profiler::started(void* task_event) const {
  if (!wants(event::kernel_channel)) return nullptr;
  abi::ProfilerEvent kernel{.type = event::kernel_channel, .parent = task_event};
  kernel.kernel_channel = {.channel = 0, .device_time_ns = device_time_ns()};
  void* handle = nullptr;
  plugin_->start_event(context_, &handle, &kernel);
  return handle;
}

void Profiler::finished(void* kernel_event) const {
  if (kernel_event == nullptr) return;
  abi::ProfilerStateArguments stop{.device_time_ns = device_time_ns()};
  plugin_->record_state(kernel_event, abi::profiler_state_kernel_channel_stop, &stop);
  plugin_->stop_event(kernel_event);
}

}  // namespace llmbench::hostccl
