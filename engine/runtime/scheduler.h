#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "engine/runtime/block_pool.h"
#include "engine/runtime/limits.h"

namespace llmbench::engine {

// A request's tokens so far, and how many of them are in the KV cache.
struct Sequence {
  int64_t request = 0;  // numbered from 1, in order of arrival
  std::vector<int32_t> tokens;
  int cached = 0;
  std::vector<int32_t> blocks;
  int prompt_tokens = 0;
  SamplingParams sampling;
  bool ignore_eos = false;
  bool interrupts = false;  // it arrived while others were decoding, or has been pre-empted

  int uncached() const { return static_cast<int>(tokens.size()) - cached; }
  bool is_decoding() const { return cached > 0 && uncached() == 1; }
};

// The next `tokens` uncached tokens of a sequence. A prompt may take several steps.
struct Chunk {
  Sequence* sequence;
  int tokens;

  // Whether the step reaches the sequence's end, and so yields a new token. Ask before the step.
  bool samples() const { return tokens == sequence->uncached(); }
};

// Continuous batching, first come first served. Every step has a token of each sequence that is
// decoding, and then chunks of prompts. When the cache is full the newest running sequence gives up
// its blocks, and later computes again what has been evicted, so the oldest always advances.
class Scheduler {
 public:
  explicit Scheduler(const Limits& limits)
      : limits_(limits),
        pool_(limits.kv_blocks, limits.resident_kv_blocks.value_or(limits.kv_blocks)) {}

  // The caller owns the sequence, and removes it before destroying it.
  void add(Sequence& sequence);
  void remove(Sequence& sequence);

  // Chooses the next step and gives it blocks. Empty only if there are no sequences, or blocks have
  // been lost.
  std::vector<Chunk> schedule();
  // For each chunk of a step that has really run. The caller then appends any sampled token.
  void advance(const Chunk& chunk);
  // For a planted fault. Takes a free block, if there is one, and never gives it back.
  void lose_block();

  int running() const { return static_cast<int>(running_.size()); }
  int waiting() const { return static_cast<int>(waiting_.size()); }
  // Whether the first in line lacks a place or blocks, and not merely the next step's start.
  bool is_backed_up() const;
  int free_blocks() const { return pool_.available(); }
  int64_t preemptions() const { return preemptions_; }

 private:
  // How far a step has got through the prompts: those that are running, and then the queue.
  struct Prompts {
    size_t next = 0;  // in `running_`
    bool admits = false;
  };

  void schedule_decodes(std::vector<Chunk>& step);
  int prompt_budget(std::span<const Chunk> decodes) const;
  // Of the prompts with at most `longest` tokens to go. Returns how much of the budget they took.
  int schedule_prompts(std::vector<Chunk>& step, Prompts& prompts, int budget, int longest);
  Sequence* next_prompt(Prompts& prompts, int longest);
  bool admit(int longest);
  void preempt_newest();

  Limits limits_;
  BlockPool pool_;
  std::vector<Sequence*> running_;  // oldest first
  std::deque<Sequence*> waiting_;
  int64_t preemptions_ = 0;
};

}  // namespace llmbench::engine
