// The tracer as NCCL's profiler plugin, which is how it learns that a call started and finished on
// the device, and that a CUDA graph replayed it. An event's handle is the ticket of a record, or a
// capture, so there is nothing to free, and an event for a record that the ring has lost is
// ignored.

#include "tools/tracer/profiler_plugin.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "engine/abi/nccl_profiler.h"
#include "tools/tracer/binding.h"
#include "tools/tracer/graphs.h"
#include "tools/tracer/links.h"

namespace llmbench::tracer {
namespace {

namespace event = abi::profiler_event;
using trace::Op;
using trace::Ticket;

constexpr uintptr_t capture_bit = uintptr_t{1} << 63;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The call that this thread is making, if it was recorded.
Numbering* current_call() {
  ThreadState* thread = this_thread.state;
  if (thread != nullptr && thread->torch_call.is_open()) return &thread->torch_call.numbering;
  return this_thread.call;
}

// Work as NCCL describes it to a plugin.
struct Task {
  std::string_view function;
  size_t count;
  int peer;  // or root
  const void* buffer;
  uint8_t channels;

  // What a wrapper can foretell of it.
  uint64_t key(const Link& link) const {
    const bool has_peer = !function.starts_with("All") && function != "ReduceScatter";
    return mix(mix(mix(link.serial, hash_bytes(function)), count), has_peer ? peer : 0);
  }
};

// NCCL counts in bytes where the type does not matter.
Task foretell_task(Op op, const Arguments& arguments) {
  const bool in_bytes = op == Op::all_gather || op == Op::broadcast;
  const size_t unit = in_bytes ? trace::type_bytes(static_cast<uint8_t>(arguments.type)) : 1;
  return {trace::op_name(op), arguments.count * unit, arguments.peer};
}

// From a name such as "ncclBfloat16". NCCL calls uint8 "Unknown".
size_t bytes_of_type(std::string_view name) {
  return name.ends_with("64") ? 8 : name.ends_with("32") ? 4 : name.ends_with("16") ? 2 : 1;
}

// NCCL cuts a transfer into whole pages, which may leave the last channels without work or events.
uint8_t busy_channels(const abi::ProfilerEvent::P2p& transfer) {
  constexpr size_t page = 4096;
  const auto divide_up = [](size_t whole, size_t part) { return (whole + part - 1) / part; };
  if (transfer.channels < 2) return transfer.channels;
  const size_t bytes = transfer.count * bytes_of_type(transfer.type);
  if (bytes < transfer.channels * page) return transfer.channels;
  const size_t part = divide_up(divide_up(bytes, transfer.channels), page) * page;
  return static_cast<uint8_t>(divide_up(bytes, part));
}

void note_call(Link& link, Numbering& call, bool captured) {
  link.last_call_was_captured.store(captured, std::memory_order_relaxed);
  if (call.communicator != nullptr && call.communicator->shared->nccl_hash == 0)
    trace::store_shared(call.communicator->shared->nccl_hash, link.hash);
}

// From 2.29 on, NCCL reports no task for a broadcast, unless it is told not to merge them.
bool hides_broadcasts(const trace::Writer& writer) {
  static constinit std::atomic<int> known = -1;
  if (known.load(std::memory_order_relaxed) < 0)
    known = writer.header().nccl_version >= 22900 && variable("NCCL_ALLGATHERV_ENABLE") != "0";
  return known.load(std::memory_order_relaxed) != 0;
}

// NCCL counts a lone broadcast, but not a merged one. It counts a captured one when it is captured,
// so that later events may be late as well as early.
void note_hidden_broadcast(Channels& channels, bool captured) {
  channels.doubt_own_count();
  if (captured) channels.go_blind();
  if (this_thread.state != nullptr && this_thread.state->group_depth > 0)
    channels.doubt_nccls_count();
}

void* start_call(trace::Writer& writer, Link* link, const char* function, bool captured) {
  Numbering* call = current_call();
  if (link != nullptr) {
    if (call != nullptr) note_call(*link, *call, captured);
    if (hides_broadcasts(writer) && std::string_view(function) == "Broadcast")
      note_hidden_broadcast(link->channels, captured);
  }
  if (call == nullptr) return nullptr;
  if (!captured) return call->ticket.handle();
  const Capture* capture = mark_captured(writer, *call);
  return capture != nullptr
             ? reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(capture) | capture_bit)
             : nullptr;
}

Ticket replay(trace::Writer& writer, Link* link, Capture& capture, const Task& task) {
  if (link != nullptr && !link->last_call_was_captured.load(std::memory_order_relaxed))
    link->channels.doubt_nccls_count();
  const uint64_t kind = mix(hash_bytes(task.function), task.peer);
  return record_replay(writer, capture, mix(kind, reinterpret_cast<uintptr_t>(task.buffer)));
}

// The record that a task belongs to, made now if the task is replayed.
Ticket record_of(trace::Writer& writer, Link* link, void* parent, const Task& task) {
  if (link == nullptr || link->names_calls) {
    const auto bits = reinterpret_cast<uintptr_t>(parent);
    if ((bits & capture_bit) == 0) return Ticket(parent);
    return replay(writer, link, *reinterpret_cast<Capture*>(bits ^ capture_bit), task);
  }
  const uint64_t key = task.key(*link);
  const Ticket expected = link->expected.claim(key, this_thread.in_nccl != nullptr);
  if (expected.stamp() != 0) return expected;
  if (Capture* capture = next_capture(key)) return replay(writer, link, *capture, task);
  // A static NCCL has no wrappers, but may have the hook.
  const ThreadState* thread = this_thread.in_nccl == nullptr ? this_thread.state : nullptr;
  return thread != nullptr ? thread->torch_call.numbering.ticket : Ticket();
}

// A call may become several tasks, as an all-to-all does. It has finished when all their channels
// have. A task with no channel, as on CollNet, leaves its call without device times.
void* start_task(trace::Writer& writer, Link* link, void* parent, const Task& task) {
  const Ticket call = record_of(writer, link, parent, task);
  trace::Record* record = writer.find(call);
  if (record == nullptr || task.channels == 0) return nullptr;
  if (link != nullptr && link->channels.is_blind()) {
    if (!writer.raised(trace::flag::untrue_events)) writer.raise(trace::flag::untrue_events);
    return nullptr;
  }
  // Not an atomic add, which is slow: one thread enqueues all the tasks of a call.
  trace::store_shared(record->channels, static_cast<uint16_t>(record->channels + task.channels));
  return call.handle();
}

std::string_view text(const char* name) {
  return name != nullptr ? name : "";
}

// A send and a receive may share one piece of work, and an idle channel has work but no events.
void* start_transfer(trace::Writer& writer, Link* link, const abi::ProfilerEvent& description) {
  const abi::ProfilerEvent::P2p& p2p = description.p2p;
  const bool to_self = p2p.peer == description.rank;
  const uint8_t channels = to_self ? 0 : busy_channels(p2p);
  if (link != nullptr) {
    link->channels.doubt_own_count();
    if (to_self || channels < p2p.channels) link->channels.doubt_nccls_count();
  }
  return start_task(writer, link, description.parent,
                    {text(p2p.function), p2p.count, p2p.peer, p2p.buffer, channels});
}

void* start_channel(trace::Writer& writer, Link* link, void** handle,
                    const abi::ProfilerEvent& description) {
  const Ticket call(description.parent);
  const auto [channel, start_ns] = description.kernel_channel;
  if (link != nullptr && !link->channels.admit(writer, call, channel, start_ns, handle))
    return nullptr;
  mark_started(writer, call);
  return call.handle();
}

void* handle_for(uint64_t type, Link* link, void** handle, const abi::ProfilerEvent& description) {
  ProcessState* process = started_process_state();
  if (process == nullptr) return nullptr;
  trace::Writer& writer = process->writer;
  switch (type) {
    case event::coll_api:
      return start_call(writer, link, description.coll_api.function,
                        description.coll_api.graph_captured);
    case event::p2p_api:
      return start_call(writer, link, description.p2p_api.function,
                        description.p2p_api.graph_captured);
    case event::coll: {
      const abi::ProfilerEvent::Coll& coll = description.coll;
      return start_task(writer, link, description.parent,
                        {text(coll.function), coll.count, coll.root, coll.output, coll.channels});
    }
    case event::p2p:
      return start_transfer(writer, link, description);
    case event::kernel_channel:
      return start_channel(writer, link, handle, description);
    default:
      return nullptr;
  }
}

ncclResult_t start_event(void* context, void** handle, abi::ProfilerEvent* description) {
  *handle = handle_for(description->type, static_cast<Link*>(context), handle, *description);
  return ncclSuccess;
}

// NCCL 2.27 reports no task of a group that has no handle.
ncclResult_t start_event_v4(void* context, void** handle, abi::ProfilerEvent* description) {
  const uint64_t type = description->type_v4();
  *handle = type == event::group
                ? context
                : handle_for(type, static_cast<Link*>(context), handle, *description);
  return ncclSuccess;
}

ncclResult_t record_state(void* handle, int state, abi::ProfilerStateArguments* /*arguments*/) {
  ProcessState* process = started_process_state();
  if (process != nullptr && state == abi::profiler_state_kernel_channel_stop)
    mark_channel_finished(process->writer, Ticket(handle));
  return ncclSuccess;
}

ncclResult_t stop_event(void* /*handle*/) {
  return ncclSuccess;
}

// The mask is one for the whole process.
void attach(void** context, int* event_mask, uint64_t hash, int size, int rank, bool names_calls) {
  *context = nullptr;
  ProcessState* process = process_state();
  if (process == nullptr) return;  // and no events, so the program runs as without us
  *context = Link::open(context, hash, size, rank, names_calls);
  const std::string_view wanted = variable("LLMBENCH_DEVICE_EVENTS");
  // NCCL has loaded the driver by now, if it uses one.
  const bool off =
      wanted == "off" || (wanted == "auto" && find_in_loaded("libcuda.so.1", "cuInit") != nullptr);
  process->writer.raise(off ? trace::flag::device_events_off : trace::flag::device_events);
  *event_mask = static_cast<int>((names_calls ? event::coll_api | event::p2p_api : 0) |
                                 (off ? 0 : event::coll | event::p2p | event::kernel_channel));
}

ncclResult_t init(void** context, uint64_t hash, int* event_mask, const char* /*name*/,
                  int /*nodes*/, int size, int rank, abi::ProfilerLogger /*logger*/) {
  attach(context, event_mask, hash, size, rank, true);
  return ncclSuccess;
}

ncclResult_t init_v4(void** context, int* event_mask, const char* /*name*/, uint64_t hash,
                     int /*nodes*/, int size, int rank, abi::ProfilerLogger /*logger*/) {
  attach(context, event_mask, hash, size, rank, false);
  return ncclSuccess;
}

ncclResult_t finalize(void* context) {
  if (context != nullptr) static_cast<Link*>(context)->close();
  return ncclSuccess;
}

// cuStreamIsCapturing, if `function` is NVIDIA's and so takes CUDA's streams. Only NVIDIA's NCCL
// has the `p` twins, and it has loaded the driver by the time that it has a communicator.
CaptureQuery find_capture_query(const void* function) {
  if (find_beside(function, "pncclAllReduce") == nullptr) return nullptr;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver != nullptr ? reinterpret_cast<CaptureQuery>(dlsym(driver, "cuStreamIsCapturing"))
                           : nullptr;
}

void examine(trace::Writer& writer, Communicator& communicator, ncclComm_t handle,
             const void* function) {
  const trace::SlowPath slow;
  communicator.is_examined = true;
  communicator.capture_query = find_capture_query(function);
  communicator.link = Link::of(handle, communicator.shared->size, communicator.shared->rank);
  const std::string_view plugin = variable("NCCL_PROFILER_PLUGIN");
  if (!plugin.empty() && plugin.find("llmbench_tracer") == std::string_view::npos)
    writer.raise(trace::flag::other_plugin);
}

bool is_capturing(const Communicator& communicator, cudaStream_t stream) {
  int status = 0;
  return communicator.capture_query != nullptr &&
         communicator.capture_query(stream, &status) == 0 && status != 0;
}

// A direct call that looks like a captured one cannot be told from its replay. So its task counts
// as a replay, which is the same on every rank, and its own record gets no device times.
void expect_task(Link& link, Numbering& call, Capture* capture, const Task& task) {
  note_call(link, call, capture != nullptr);
  const uint64_t key = task.key(link);
  if (capture != nullptr) return file_capture(key, *capture);
  if (!has_capture(key)) link.expected.add(key, call.ticket, this_thread.state->group);
}

}  // namespace

void announce_abort(const Communicator* communicator) {
  if (communicator != nullptr && communicator->link != nullptr)
    communicator->link->channels.freeze();
}

void announce_call(Communicator& communicator, ncclComm_t handle, const void* function, Op op,
                   const Arguments& arguments) {
  Link* link = communicator.link;
  Numbering* call = current_call();
  if (!trace::moves_data(op) || call == nullptr) return;
  trace::Writer& writer = started_process_state()->writer;
  if (!communicator.is_examined) {
    examine(writer, communicator, handle, function);
    link = communicator.link;
  }
  Capture* capture =
      is_capturing(communicator, arguments.stream) ? mark_captured(writer, *call) : nullptr;
  if (link != nullptr && !link->names_calls)
    expect_task(*link, *call, capture, foretell_task(trace::canonical(op), arguments));
}

#pragma GCC visibility push(default)
extern "C" const abi::ProfilerV4 ncclProfiler_v4{"llmbench", init_v4,      start_event_v4,
                                                 stop_event, record_state, finalize};
extern "C" const abi::Profiler ncclProfiler_v5{"llmbench", init,         start_event,
                                               stop_event, record_state, finalize};
#pragma GCC visibility pop

}  // namespace llmbench::tracer
