#include <algorithm>
#include <tuple>
#include <utility>

#include "reports/readers/recorder/job.h"

namespace llmbench::reports::recorder {
namespace {

using trace::Op;

// How many finished pairs must agree for two ends to count as aligned.
constexpr size_t pairs_checked = 8;

struct End {
  const Seat* seat = nullptr;
  std::vector<Call*> calls;

  int64_t finished() const {
    return std::ranges::find_if(calls, [](const Call* call) { return is_unfinished(*call); }) -
           calls.begin();
  }
  const Call* first_open() const {
    const int64_t index = finished();
    return index < std::ssize(calls) ? calls[index] : nullptr;
  }
  int64_t finished_after(const Call* anchor) const {
    return std::ranges::count_if(
        calls, [&](const Call* call) { return call > anchor && !is_unfinished(*call); });
  }
  bool is_whole() const {
    return seat->own_group >= 0 ? seat->history->groups[seat->own_group].has_all_transfers
                                : !seat->history->has_lost_calls;
  }
};

// The sends from one rank to another, and their receives.
struct Channel {
  End sends;
  End receives;
};

void number_from(uint64_t first, const End& end) {
  for (Call* call : end.calls) call->seq = first++;
}

// The last collective that both ranks have finished, in the sender's calls and in the receiver's.
std::pair<const Call*, const Call*> last_meeting(const Job& job, const Channel& channel) {
  constexpr size_t most_groups_tried = 64;
  const int sender = channel.sends.seat->history->file.rank;
  const int receiver = channel.receives.seat->history->file.rank;
  const std::vector<int>& numbers = job.group_numbers.at(sender);
  std::pair<const Call*, const Call*> last;
  for (const int number : std::span(numbers).first(std::min(numbers.size(), most_groups_tried))) {
    if (number < 0) continue;
    const std::map<int, Seat>& seats = job.groups[number].seats;
    const auto other = seats.find(receiver);
    if (other == seats.end()) continue;
    const uint64_t seq = std::min(seats.at(sender).proven, other->second.proven);
    const Call* mine = seats.at(sender).call_numbered(seq);
    const Call* theirs = other->second.call_numbered(seq);
    if (mine != nullptr && theirs != nullptr && (last.first == nullptr || mine > last.first))
      last = {mine, theirs};
  }
  return last;
}

// Whether a transfer in a running batch may be done, and its peer stuck in something later. To take
// it for one that the peer has yet to come to would make up a wait, and then a cycle.
bool may_be_done(const End& end, const End& other) {
  const Call* open = end.first_open();
  const Call* theirs = other.first_open();
  return open != nullptr && open->group != 0 && open->progress == Progress::started &&
         other.finished() > 0 && (theirs == nullptr || theirs->progress != Progress::started) &&
         is_unfinished(other.seat->history->calls.back());
}

// How many more sends than receives have finished. That is none, but for a transfer that is done
// in a batch that is not, or a send that was buffered for a receive that has not begun.
int64_t lead_of_sends(const Job& job, const Channel& channel) {
  const auto may_lag = [](const End& end) {
    const Call* open = end.first_open();
    return open != nullptr && (open->group != 0 || open->progress != Progress::started);
  };
  if (!may_lag(channel.sends) && !may_lag(channel.receives)) return 0;
  const auto [senders, receivers] = last_meeting(job, channel);
  if (senders == nullptr) {
    if (may_be_done(channel.receives, channel.sends)) return 1;
    return may_be_done(channel.sends, channel.receives) ? -1 : 0;
  }
  const int64_t lead =
      channel.sends.finished_after(senders) - channel.receives.finished_after(receivers);
  return may_lag(lead > 0 ? channel.receives : channel.sends) ? lead : 0;
}

// With the first transfers lost, the ends are aligned by what is unfinished. That is a guess, so
// sizes that differ under it are dropped, unless both calls run and all before them agree.
void align(const Job& job, const Channel& channel) {
  const auto& [sends, receives] = channel;
  // The receive at index i is for the send at i + shift.
  const int64_t shift = sends.finished() - receives.finished() - lead_of_sends(job, channel);
  number_from(1 + std::max<int64_t>(-shift, 0), sends);
  number_from(1 + std::max<int64_t>(shift, 0), receives);

  const auto runs_alone = [](const Call* call) {
    return call->progress == Progress::started && call->group == 0;
  };
  size_t agreeing = 0;
  for (int64_t index = std::max<int64_t>(-shift, 0);
       index < std::ssize(receives.calls) && index + shift < std::ssize(sends.calls); ++index) {
    Call* send = sends.calls[index + shift];
    Call* receive = receives.calls[index];
    if (send->signature.bytes() == receive->signature.bytes()) {
      ++agreeing;
      continue;
    }
    if (std::exchange(agreeing, 0) >= pairs_checked && runs_alone(send) && runs_alone(receive))
      continue;
    for (Call* call : {send, receive}) {
      call->signature.count = 0;
      call->signature.type = trace::absent;
    }
  }
}

}  // namespace

std::vector<int> number_transfers(Job& job, JobDumps& dumps) {
  std::map<std::tuple<int, int, int>, Channel> channels;  // by group, and both ranks in it
  for (History& history : dumps.histories) {
    const std::vector<int>& numbers = job.group_numbers.at(history.file.rank);
    for (Call& call : history.calls) {
      if (!trace::is_p2p(call.signature.op)) continue;
      const int group = numbers[call.communicator];
      const int own = job.groups[group].seats.at(history.file.rank).local_rank;
      const int peer = call.signature.peer;
      (call.signature.op == Op::send ? channels[{group, own, peer}].sends
                                     : channels[{group, peer, own}].receives)
          .calls.push_back(&call);
    }
  }
  if (channels.empty()) return {};

  std::map<std::pair<int, int>, const Seat*> seats;  // by group and rank in it
  for (int group = 0; group < std::ssize(job.groups); ++group) {
    for (const auto& [rank, seat] : job.groups[group].seats)
      seats[{group, seat.local_rank}] = &seat;
  }
  std::vector<int> early;
  for (auto& [key, channel] : channels) {
    const auto [group, sender, receiver] = key;
    auto& [sends, receives] = channel;
    sends.seat = seats[{group, sender}];
    receives.seat = seats[{group, receiver}];
    const bool has_both = sends.seat != nullptr && receives.seat != nullptr;
    if (has_both && !(sends.is_whole() && receives.is_whole())) {
      align(job, channel);
      continue;
    }
    number_from(1, sends);
    number_from(1, receives);
    if (has_both && receives.finished() > std::ssize(sends.calls))
      early.push_back(sends.seat->history->file.rank);
  }
  return early;
}

}  // namespace llmbench::reports::recorder
