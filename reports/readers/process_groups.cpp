#include "reports/readers/process_groups.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace llmbench::reports {
namespace {

using trace::Op;

// The sends from one rank to another, and their receives.
struct Channel {
  std::map<uint64_t, Signature*> sends;  // by seq
  std::map<uint64_t, Signature*> receives;
  bool in_order = true;
};

// On the host, a receive may offer more room than the send fills, and tags pair calls in any order.
void reconcile(const Channel& channel) {
  for (const auto& [seq, receive] : channel.receives) {
    const auto send = channel.sends.find(seq);
    if (send == channel.sends.end()) continue;
    if (!channel.in_order) {
      send->second->count = 0;
      send->second->type = trace::absent;
    }
    if (receive->bytes() > send->second->bytes()) {
      receive->count = send->second->count;
      receive->type = send->second->type;
    }
  }
}

void reconcile_transfers(Evidence& evidence) {
  std::map<std::tuple<int, int, int>, Channel> channels;  // by communicator, sender and receiver
  for (auto& [number, rank] : evidence.ranks) {
    for (Call& call : rank.calls) {
      if (!trace::is_p2p(call.signature.op) || !trace::is_host_stream(call.stream) ||
          call.communicator < 0 || call.seq == 0) {
        continue;
      }
      const auto& members = evidence.communicators[call.communicator].members;
      const auto peer = members.find(call.signature.peer);
      if (peer == members.end()) continue;
      const bool sends = call.signature.op == Op::send;
      Channel& channel = sends ? channels[{call.communicator, number, peer->second.rank}]
                               : channels[{call.communicator, peer->second.rank, number}];
      (sends ? channel.sends : channel.receives)[call.seq] = &call.signature;
      channel.in_order &= call.history == 0;
    }
  }
  for (const auto& [ends, channel] : channels) reconcile(channel);
}

// Some versions of PyTorch hide the reduction of a call that comes from C++.
void drop_partly_known_reductions(Evidence& evidence) {
  std::set<std::pair<int, uint64_t>> hidden;  // by communicator and seq
  for (const auto& [number, rank] : evidence.ranks) {
    for (const Call& call : rank.calls) {
      const Op op = call.signature.op;
      if ((op == Op::all_reduce || op == Op::reduce || op == Op::reduce_scatter) &&
          call.signature.reduction == trace::absent) {
        hidden.emplace(call.communicator, call.seq);
      }
    }
  }
  for (auto& [number, rank] : evidence.ranks) {
    for (Call& call : rank.calls) {
      if (hidden.contains({call.communicator, call.seq})) call.signature.reduction = trace::absent;
    }
  }
}

}  // namespace

void add_members_yet_to_join(const TraceSet& traces, Evidence& evidence) {
  std::set<int> listed;
  for (const TraceOutline& trace : traces.traces()) {
    std::optional<trace::Reader> opened;
    for (const auto& [id, definition] : trace.communicators) {
      const int number = traces.communicator_number(trace, id);
      const int parent = traces.communicator_number(trace, definition.parent);
      if (number < 0 || parent < 0 || !definition.lists_ranks ||
          std::ssize(evidence.communicators[number].members) >= definition.size ||
          !listed.insert(number).second)
        continue;
      if (!opened) opened = open_trace(trace);
      const auto& known = evidence.communicators[parent].members;
      const std::vector<int32_t> ranks = opened->ranks_in_parent(id);
      for (int local = 0; local < std::min<int64_t>(std::ssize(ranks), definition.size); ++local) {
        if (const auto member = known.find(ranks[local]); member != known.end())
          evidence.communicators[number].members.try_emplace(local, Member{member->second.rank});
      }
    }
  }
}

void drop_legal_differences(Evidence& evidence) {
  reconcile_transfers(evidence);
  drop_partly_known_reductions(evidence);
}

}  // namespace llmbench::reports
