#include "engine/runtime/scheduler.h"

#include <algorithm>
#include <limits>

namespace llmbench::engine {

void Scheduler::add(Sequence& sequence) {
  sequence.interrupts = std::ranges::any_of(running_, &Sequence::is_decoding);
  waiting_.push_back(&sequence);
}

void Scheduler::remove(Sequence& sequence) {
  pool_.release(sequence.blocks);
  if (std::erase(running_, &sequence) == 0) std::erase(waiting_, &sequence);
}

std::vector<Chunk> Scheduler::schedule() {
  std::vector<Chunk> step;
  step.reserve(running_.size() + 1);
  const int64_t preemptions_before = preemptions_;
  schedule_decodes(step);
  // Admitting right after a pre-emption would only undo it.
  Prompts prompts{.admits = preemptions_ == preemptions_before};
  schedule_prompts(step, prompts, prompt_budget(step), std::numeric_limits<int>::max());
  return step;
}

void Scheduler::advance(const Chunk& chunk) {
  Sequence& sequence = *chunk.sequence;
  const int first_block = sequence.cached / kv_block_tokens;
  sequence.cached += chunk.tokens;
  if (!limits_.prefix_caching) return;
  for (int block = first_block; block < sequence.cached / kv_block_tokens; ++block) {
    pool_.publish(sequence.blocks, block, sequence.tokens);
  }
}

bool Scheduler::is_backed_up() const {
  return running() == limits_.sequences ||
         (!waiting_.empty() && !pool_.find(waiting_.front()->tokens).fits);
}

void Scheduler::lose_block() {
  BlockPool::Table lost;
  pool_.grow(lost, 1);
}

void Scheduler::schedule_decodes(std::vector<Chunk>& step) {
  for (size_t next = 0; next < running_.size();) {
    Sequence& sequence = *running_[next];
    if (!pool_.grow(sequence.blocks, static_cast<int>(sequence.tokens.size()))) {
      preempt_newest();
      continue;
    }
    if (sequence.is_decoding()) step.push_back({&sequence, 1});
    ++next;
  }
}

// Each step reads all the weights, so small steps cost throughput. Requests that came together and
// are of a like size are spared that: none of them had begun to stream when the others arrived.
int Scheduler::prompt_budget(std::span<const Chunk> decodes) const {
  const int room = limits_.step_tokens - static_cast<int>(decodes.size());
  if (decodes.empty()) return room;
  int longest = 0;
  for (const Chunk& chunk : decodes) longest = std::max(longest, chunk.sequence->prompt_tokens);

  int together = 0;
  const auto ends_the_run = [&](const Sequence* sequence) {
    if (sequence->is_decoding()) return false;
    if (sequence->interrupts || sequence->prompt_tokens / 2 > longest) return true;
    together += sequence->uncached();
    return together >= room;
  };
  if (std::ranges::none_of(running_, ends_the_run)) {
    for (const Sequence* sequence : waiting_) {
      if (ends_the_run(sequence)) break;
    }
  }
  return std::min(room, std::max(together, limits_.prefill_tokens));
}

// In order of arrival. A prompt that cannot end in this step lends half of its tokens to those
// behind it that have at most half as far to go.
int Scheduler::schedule_prompts(std::vector<Chunk>& step, Prompts& prompts, int budget,
                                int longest) {
  int left = budget;
  while (left > 0) {
    Sequence* sequence = next_prompt(prompts, longest);
    if (sequence == nullptr) break;
    const size_t place = step.size();
    step.push_back({sequence, sequence->uncached()});
    if (sequence->uncached() > left) {
      left -= schedule_prompts(step, prompts, left / 2, sequence->uncached() / 2);
      step[place].tokens = left;
    }
    left -= step[place].tokens;
  }
  return budget - left;
}

Sequence* Scheduler::next_prompt(Prompts& prompts, int longest) {
  while (prompts.next < running_.size() && running_[prompts.next]->is_decoding()) ++prompts.next;
  if (prompts.next == running_.size() && !(prompts.admits && admit(longest))) return nullptr;
  return running_[prompts.next]->uncached() <= longest ? running_[prompts.next++] : nullptr;
}

bool Scheduler::admit(int longest) {
  if (waiting_.empty() || running() == limits_.sequences) return false;
  Sequence& sequence = *waiting_.front();
  const int tokens = static_cast<int>(sequence.tokens.size());
  BlockPool::Prefix prefix = pool_.find(sequence.tokens);
  if (!prefix.fits || tokens - prefix.tokens() > longest) return false;
  sequence.cached = prefix.tokens();
  sequence.blocks = pool_.share(std::move(prefix.blocks));
  pool_.grow(sequence.blocks, tokens);
  running_.push_back(&sequence);
  waiting_.pop_front();
  return true;
}

void Scheduler::preempt_newest() {
  Sequence& victim = *running_.back();
  running_.pop_back();
  pool_.release(victim.blocks);
  victim.cached = 0;
  victim.interrupts = true;
  waiting_.push_front(&victim);
  ++preemptions_;
}

}  // namespace llmbench::engine
