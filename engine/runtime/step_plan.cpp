#include "engine/runtime/step_plan.h"

#include <algorithm>

namespace llmbench::engine {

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
    if (chunk.samples()) logit_rows.push_back(static_cast<int32_t>(words.size()) - 1);
    block_tables.insert(block_tables.end(), sequence.blocks.begin(), sequence.blocks.end());
    header.newest_request = std::max(header.newest_request, sequence.request);
  }
  header.tokens = std::ssize(words);
  header.logits = std::ssize(logit_rows);
  for (const auto* part : {&positions, &table_starts, &logit_rows, &block_tables}) {
    words.insert(words.end(), part->begin(), part->end());
  }
  header.words = std::ssize(words);
}

size_t StepPlan::max_words(const Limits& limits) {
  return size_t{3} * limits.step_tokens + limits.sequences + limits.kv_blocks;
}

Batch StepPlan::view(const StepHeader& header, const int32_t* words) {
  return {.tokens = words,
          .positions = words + header.tokens,
          .table_starts = words + 2 * header.tokens,
          .block_tables = words + 3 * header.tokens + header.logits,
          .logit_rows = words + 3 * header.tokens,
          .token_count = static_cast<int>(header.tokens),
          .logit_count = static_cast<int>(header.logits)};
}

}  // namespace llmbench::engine
