#include "tools/tracer/call.h"

#include <algorithm>

namespace llmbench::tracer {

using trace::store_shared;

uint64_t Call::take_seq(Communicator& communicator, const Arguments& arguments, uint8_t reduction) {
  trace::CommunicatorDefinition& shared = *communicator.shared;
  if (trace::is_collective(op_)) {
    if (arguments.count == 0) return 0;  // NCCL drops it, so its peers need not make it
    const uint64_t kind = static_cast<uint64_t>(trace::canonical(op_)) |
                          uint64_t{static_cast<uint8_t>(arguments.type)} << 8 |
                          uint64_t{reduction} << 16 | static_cast<uint64_t>(arguments.peer) << 32;
    numbering_.history = &shared.history;
    numbering_.previous_history = shared.history;
    store_shared(shared.history, mix(mix(shared.history, kind), arguments.count));
    numbering_.counter = &shared.collectives;
  } else if (trace::is_p2p(op_) && communicator.p2p_counts != nullptr && arguments.peer >= 0 &&
             arguments.peer < shared.size) {
    numbering_.counter =
        &communicator.p2p_counts[2 * arguments.peer + (op_ == trace::Op::send ? 1 : 0)];
  } else {
    return 0;
  }
  store_shared(*numbering_.counter, *numbering_.counter + 1);
  return *numbering_.counter;
}

Call& Call::record_on(Communicator* communicator, const Arguments& arguments) {
  if (!traced()) return *this;
  trace::Writer& writer = process_->writer;
  const uint64_t called = writer.now();
  const trace::DefinitionId site = process_->sites.identify(writer, caller_, thread_->stack);
  const trace::DefinitionId range = thread_->ranges.innermost(writer, process_->range_names);
  const auto reduction = static_cast<uint8_t>(
      arguments.reduction < 0 ? trace::absent
                              : std::min<int>(arguments.reduction, trace::custom_reduction));
  uint64_t seq = 0;
  if (communicator != nullptr) {
    thread_->lanes.use(communicator->shared->lane);
    seq = take_seq(*communicator, arguments, reduction);
  }
  numbering_.ticket = writer.append(thread_->lanes.current, [&](trace::Record& record) {
    record.seq = seq;
    record.count = arguments.count;
    record.stream = reinterpret_cast<uint64_t>(arguments.stream);
    record.history = numbering_.history != nullptr ? *numbering_.history : 0;
    record.called = called;
    record.communicator = communicator != nullptr ? communicator->id : 0;
    record.site = site;
    record.range = range;
    record.group = thread_->group;
    record.peer = arguments.peer;
    record.thread = thread_->id;
    record.op = op_;
    record.type = static_cast<uint8_t>(arguments.type);
    record.reduction = reduction;
  });
  if (numbering_.ticket.stamp() == 0)
    warn_once("calls are being dropped", "the trace file cannot grow");
  if (seq != 0 || trace::creates_communicator(op_)) writer.note_progress(thread_->lanes.current);
  this_thread.current = numbering_.ticket;
  return *this;
}

void Call::store_result(trace::Ticket ticket, ncclResult_t result) {
  trace::Writer& writer = process_->writer;
  if (was_refused(result)) {
    numbering_.undo(writer);
  } else if (thread_->group_depth > 0 && numbering_.counter != nullptr &&
             thread_->grouped_count < thread_->grouped.size()) {
    thread_->grouped[thread_->grouped_count++] = numbering_;
  }
  trace::Record* record = writer.find(ticket);
  if (record == nullptr) return;
  if (!trace::moves_data(op_)) store_shared(record->finished, writer.now());
  store_shared(record->result, static_cast<uint8_t>(result));
}

}  // namespace llmbench::tracer
