#include "engine/runtime/scheduler.h"

#include <algorithm>

namespace llmbench::engine {

void Scheduler::remove(Sequence& sequence) {
  pool_.release(sequence.blocks);
  if (std::erase(running_, &sequence) == 0) std::erase(waiting_, &sequence);
}

std::vector<Chunk> Scheduler::schedule() {
  std::vector<Chunk> step;
  int budget = limits_.step_tokens;
  const auto take = [&](Sequence& sequence) {
    if (!pool_.grow(sequence.blocks, static_cast<int>(sequence.tokens.size()))) return false;
    step.push_back({&sequence, std::min(budget, sequence.uncached())});
    budget -= step.back().tokens;
    return true;
  };

  const int64_t preemptions_before = preemptions_;
  while (step.size() < running_.size() && budget > 0) {
    if (!take(*running_[step.size()])) preempt_newest();
  }
  // Admitting right after a pre-emption would only undo it.
  while (preemptions_ == preemptions_before && !waiting_.empty() && budget > 0 &&
         running() < limits_.sequences && take(*waiting_.front())) {
    running_.push_back(waiting_.front());
    waiting_.pop_front();
  }
  return step;
}

bool Scheduler::is_backed_up() const {
  return running() == limits_.sequences ||
         (!waiting_.empty() && blocks_for(waiting_.front()->uncached()) > pool_.available());
}

void Scheduler::preempt_newest() {
  Sequence& victim = *running_.back();
  running_.pop_back();
  pool_.release(victim.blocks);
  victim.cached = 0;
  waiting_.push_front(&victim);
  ++preemptions_;
}

}  // namespace llmbench::engine
