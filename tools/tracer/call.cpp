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
    history_ = &shared.history;
    previous_history_ = shared.history;
    store_shared(shared.history, mix(mix(shared.history, kind), arguments.count));
    counter_ = &shared.collectives;
  } else if (trace::is_p2p(op_) && communicator.p2p_counts != nullptr && arguments.peer >= 0 &&
             arguments.peer < shared.size) {
    counter_ = &communicator.p2p_counts[2 * arguments.peer + (op_ == trace::Op::send ? 1 : 0)];
  } else {
    return 0;
  }
  store_shared(*counter_, *counter_ + 1);
  return *counter_;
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
    thread_->lane = communicator->shared->lane;
    seq = take_seq(*communicator, arguments, reduction);
  }
  ticket_ = writer.append(thread_->lane, [&](trace::Record& record) {
    record.seq = seq;
    record.count = arguments.count;
    record.stream = reinterpret_cast<uint64_t>(arguments.stream);
    record.history = history_ != nullptr ? *history_ : 0;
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
  if (ticket_.stamp() == 0) warn_once("calls are being dropped", "the trace file cannot grow");
  if (seq != 0 || trace::creates_communicator(op_)) writer.note_progress(thread_->lane);
  this_thread.current = ticket_;
  return *this;
}

void Call::store_result(trace::Ticket ticket, ncclResult_t result) {
  trace::Record* record = process_->writer.find(ticket);
  // A refused call never reached the peers, so it gives its number back.
  if (counter_ != nullptr && (result == ncclInvalidArgument || result == ncclInvalidUsage)) {
    store_shared(*counter_, *counter_ - 1);
    if (history_ != nullptr) store_shared(*history_, previous_history_);
    if (record != nullptr) store_shared(record->seq, 0);
  }
  if (record != nullptr) store_shared(record->result, static_cast<uint8_t>(result));
}

}  // namespace llmbench::tracer
