#include "engine/runtime/step_plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace llmbench::engine {
namespace {

// The arrays of a Batch that only a step with a penalty has.
struct PenaltyArrays {
  void add(const Sequence& sequence) {
    Penalty penalty;
    if (const SamplingParams& params = sequence.sampling; params.has_penalty()) {
      penalty = {
          .repetition = params.repetition_penalty,
          .frequency = params.frequency_penalty,
          .presence = params.presence_penalty,
          .history_start = static_cast<int32_t>(history.size()),
          .prompt_tokens = sequence.prompt_tokens,
          .output_tokens = static_cast<int32_t>(sequence.tokens.size()) - sequence.prompt_tokens};
      history.insert(history.end(), sequence.tokens.begin(), sequence.tokens.end());
    }
    const auto words = std::bit_cast<std::array<int32_t, StepPlan::penalty_words>>(penalty);
    penalties.insert(penalties.end(), words.begin(), words.end());
  }

  std::vector<int32_t> penalties;
  std::vector<int32_t> history;
};

}  // namespace

StepPlan::StepPlan(std::span<const Chunk> chunks) {
  std::vector<int32_t> positions;
  std::vector<int32_t> table_starts;
  std::vector<int32_t> logit_rows;
  std::vector<int32_t> block_tables;
  for (const Chunk& chunk : chunks) {
    const Sequence& sequence = *chunk.sequence;
    for (int position = sequence.cached; position < sequence.cached + chunk.tokens; ++position) {
      words.push_back(sequence.tokens[position]);
      positions.push_back(position);
      table_starts.push_back(static_cast<int32_t>(block_tables.size()));
    }
    if (chunk.samples()) {
      logit_rows.push_back(static_cast<int32_t>(words.size()) - 1);
      sampled.push_back(&sequence);
      if (sequence.sampling.has_penalty()) ++header.penalised;
    }
    block_tables.insert(block_tables.end(), sequence.blocks.begin(), sequence.blocks.end());
    header.newest_request = std::max(header.newest_request, sequence.request);
  }
  PenaltyArrays arrays;
  if (header.penalised > 0) {
    for (const Sequence* sequence : sampled) arrays.add(*sequence);
  }
  header.tokens = static_cast<int32_t>(words.size());
  header.logits = static_cast<int32_t>(logit_rows.size());
  header.history = static_cast<int32_t>(arrays.history.size());
  for (const auto* part : {&positions, &table_starts, &logit_rows, &block_tables, &arrays.penalties,
                           &arrays.history}) {
    words.insert(words.end(), part->begin(), part->end());
  }
  header.words = std::ssize(words);
}

size_t StepPlan::max_words(const Limits& limits) {
  // A shared block is in the table, and its tokens in the history, of each sequence that has it.
  const size_t with_sharing = static_cast<size_t>(limits.sequences) * blocks_for(limits.length);
  const size_t blocks =
      std::max<size_t>(limits.kv_blocks, limits.prefix_caching ? with_sharing : 0);
  return size_t{3} * limits.step_tokens + (1 + penalty_words) * limits.sequences +
         (1 + kv_block_tokens) * blocks;
}

bool StepPlan::is_possible(const StepHeader& header, const Limits& limits) {
  const auto within = [](int64_t value, size_t most) {
    return value >= 0 && std::cmp_less_equal(value, most);
  };
  return within(header.words, max_words(limits)) && within(header.tokens, limits.step_tokens) &&
         within(header.logits, std::min(header.tokens, limits.sequences)) &&
         within(header.penalised, header.logits) && within(header.history, header.words);
}

Batch StepPlan::view(const StepHeader& header, const int32_t* words) {
  const int32_t* end = words + header.words;
  const auto take = [&](ptrdiff_t count) { return std::exchange(words, words + count); };
  Batch batch{.token_count = header.tokens, .logit_count = header.logits};
  batch.tokens = take(header.tokens);
  batch.positions = take(header.tokens);
  batch.table_starts = take(header.tokens);
  batch.logit_rows = take(header.logits);
  batch.block_tables = words;
  if (header.penalised > 0) {
    batch.history = end - header.history;
    batch.penalties = reinterpret_cast<const Penalty*>(batch.history) - header.logits;
  }
  return batch;
}

}  // namespace llmbench::engine
