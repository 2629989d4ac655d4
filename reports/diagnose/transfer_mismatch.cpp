#include <algorithm>

#include <fmt/core.h>

#include "reports/diagnose/habits.h"
#include "reports/diagnose/mismatch.h"
#include "reports/model/wording.h"

namespace llmbench::reports {
namespace {

Finding explain(const Evidence& evidence, const CallIndex& index, int sender, const Call& send,
                const Call& receive) {
  const Communicator& communicator = evidence.communicators[send.communicator];
  const int receiver = communicator.members.at(send.signature.peer).rank;
  const auto side_of = [&](int rank, const Call& call) {
    return Side{
        {rank}, call.signature, evidence.sites.at(call.site), evidence.ranges.at(call.range)};
  };
  const bool same_type = send.signature.type == receive.signature.type;
  Finding finding = finding_on(same_type ? FindingKind::size_mismatch : FindingKind::dtype_mismatch,
                               evidence, send.communicator);
  finding.summary = fmt::format("Rank {} sent {} where rank {} expected {}.", sender,
                                counted(send.signature.bytes(), "byte"), receiver,
                                with_commas(receive.signature.bytes()));
  finding.involved = {std::min(sender, receiver), std::max(sender, receiver)};
  if (communicator.is_numbered) finding.seq = send.seq;
  finding.sides = {side_of(sender, send), side_of(receiver, receive)};
  finding.advice =
      "find where the two ranks work out the shape, and send it first if only one knows it.";

  // The receive is judged as the send that it asked for.
  std::array candidates{send.signature, send.signature};
  candidates[1].count = receive.signature.count;
  candidates[1].type = receive.signature.type;
  const Timeline sends =
      index.transfers(send.communicator, sender, trace::Op::send, send.signature.peer);
  if (const auto expected =
          expected_call({sends.begin(), std::ranges::find(sends, &send)}, candidates)) {
    finding.culprits = finding.sides[1 - expected->candidate].ranks;
    finding.evidence.push_back(
        fmt::format("Rank {} left the pattern of the transfers before.", finding.culprits[0]));
  } else {
    finding.evidence.emplace_back("This is a tie: earlier transfers do not show which is right.");
  }
  return finding;
}

}  // namespace

std::optional<Finding> find_transfer_mismatch(const Evidence& evidence, const CallIndex& index) {
  for (const auto& [number, rank] : evidence.ranks) {
    for (const Call& call : rank.calls) {
      if (call.signature.op != trace::Op::send || call.communicator < 0 || call.seq == 0) continue;
      const Call* receive = call_numbered(index.counterparts(call, number), call.seq);
      if (receive != nullptr && receive->signature.bytes() != call.signature.bytes())
        return explain(evidence, index, number, call, *receive);
    }
  }
  return std::nullopt;
}

}  // namespace llmbench::reports
