// The tracer as NCCL's profiler plugin, which is how it learns that a call started and finished on
// the device. Every event's handle is the ticket of the call's record, so there is nothing to
// allocate or free, and an event for a record that the ring has lost is ignored.

#include "engine/abi/nccl_profiler.h"
#include "tools/tracer/state.h"

namespace llmbench::tracer {
namespace {

namespace event = abi::profiler_event;
using trace::Ticket;

trace::Record* record_of(void* handle) {
  ProcessState* process = started_process_state();
  return process != nullptr ? process->writer.find(Ticket(handle)) : nullptr;
}

ncclResult_t init(void** context, uint64_t /*comm_hash*/, int* event_mask, const char* /*name*/,
                  int /*nodes*/, int /*size*/, int /*rank*/, abi::ProfilerLogger /*logger*/) {
  ProcessState* process = process_state();
  *context = process;
  if (process == nullptr) return ncclSuccess;  // and no events, so the program runs as without us
  process->writer.raise(trace::flag::device_events);
  *event_mask = event::coll_api | event::p2p_api | event::coll | event::p2p | event::kernel_channel;
  return ncclSuccess;
}

// A call may become several tasks, as an all-to-all does. It has finished when all their channels
// have. Tasks need no handle of their own beyond their call's.
void* enqueue_task(void* call, uint8_t channels) {
  trace::Record* record = record_of(call);
  if (record == nullptr) return nullptr;
  // Not an atomic add, which is slow: one thread enqueues all the tasks of a call.
  trace::store_shared(record->channels, static_cast<uint16_t>(record->channels + channels));
  return call;
}

void* start_channel(void* call) {
  trace::Record* record = record_of(call);
  if (record == nullptr) return nullptr;
  if (trace::load_shared(record->started) == 0) {
    trace::store_shared(record->started, started_process_state()->writer.now());
  }
  return call;
}

ncclResult_t start_event(void* /*context*/, void** handle, abi::ProfilerEvent* description) {
  switch (description->type) {
    case event::coll_api:
    case event::p2p_api:
      *handle = this_thread.current.handle();
      break;
    case event::coll:
      *handle = enqueue_task(description->parent, description->coll.channels);
      break;
    case event::p2p:
      // NCCL reports no channels for a send to self.
      *handle = description->p2p.peer != description->rank
                    ? enqueue_task(description->parent, description->p2p.channels)
                    : nullptr;
      break;
    case event::kernel_channel:
      *handle = start_channel(description->parent);
      break;
    default:
      *handle = nullptr;
  }
  return ncclSuccess;
}

ncclResult_t record_state(void* handle, int state, abi::ProfilerStateArguments* /*arguments*/) {
  if (state != abi::profiler_state_kernel_channel_stop) return ncclSuccess;
  if (trace::Record* record = record_of(handle)) {
    trace::Writer& writer = started_process_state()->writer;
    trace::store_shared(record->finished, writer.now());
    std::atomic_ref(record->channels_finished).fetch_add(1, std::memory_order_release);
    writer.note_progress(Ticket(handle).lane());
  }
  return ncclSuccess;
}

ncclResult_t ignore(void* /*handle*/) {
  return ncclSuccess;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const abi::Profiler ncclProfiler_v5{
    .name = "llmbench",
    .init = init,
    .start_event = start_event,
    .stop_event = ignore,
    .record_state = record_state,
    .finalize = ignore,
};

}  // namespace llmbench::tracer
