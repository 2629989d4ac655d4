#pragma once

#include <cstdint>
#include <deque>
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

  int uncached() const { return static_cast<int>(tokens.size()) - cached; }
};

// The next `tokens` uncached tokens of a sequence. A prompt may take several steps.
struct Chunk {
  Sequence* sequence;
  int tokens;

  // Whether the step reaches the sequence's end, and so yields a new token. Ask before the step.
  bool samples() const { return tokens == sequence->uncached(); }
};

// Continuous batching, first come first served. When the cache is full the newest running sequence
// gives up its blocks and is computed again later, so the oldest always advances.
class Scheduler {
 public:
  explicit Scheduler(const Limits& limits) : limits_(limits), pool_(limits.kv_blocks) {}

  // The caller owns the sequence, and removes it before destroying it.
  void add(Sequence& sequence) { waiting_.push_back(&sequence); }
  void remove(Sequence& sequence);

  // Chooses the next step and gives it blocks. After running it, the caller advances `cached` and
  // appends the sampled tokens. Empty only if there are no sequences, or blocks have been lost.
  std::vector<Chunk> schedule();

  int running() const { return static_cast<int>(running_.size()); }
  int waiting() const { return static_cast<int>(waiting_.size()); }
  // Whether the first in line lacks a place or blocks, and not merely the next step's start.
  bool is_backed_up() const;
  int free_blocks() const { return pool_.available(); }
  int64_t preemptions() const { return preemptions_; }

 private:
  void preempt_newest();

  Limits limits_;
  BlockPool pool_;
  std::vector<Sequence*> running_;  // oldest first
  std::deque<Sequence*> waiting_;
  int64_t preemptions_ = 0;
};

}  // namespace llmbench::engine
