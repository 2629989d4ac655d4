#include "tests/cuda/generation.h"

#include <cmath>
#include <numeric>

namespace llmbench::test {

using namespace engine;

const Checkpoint& tiny_model() {
  static const Checkpoint model = Checkpoint::open("builtin:tiny");
  return model;
}

Limits small_limits(const Checkpoint& model) {
  return resolve_limits({.max_num_seqs = 3, .max_num_batched_tokens = 24, .kv_blocks = 12},
                        model.config(), "cuda");
}

std::vector<Sequence> some_requests(const Checkpoint& model) {
  std::vector<Sequence> requests;
  for (const int length : {13, 1, 30}) {
    Sequence& request = requests.emplace_back();
    request.request = std::ssize(requests);
    request.prompt_tokens = length;
    for (int i = 0; i < length; ++i)
      request.tokens.push_back((i * 211 + length * 917) % model.config().vocab_size);
  }
  Sequence& similar = requests.emplace_back(requests.back());
  ++similar.request;
  similar.prompt_tokens = kv_block_tokens + 3;
  similar.tokens.resize(similar.prompt_tokens);
  requests.front().sampling = {.repetition_penalty = 1.3F, .frequency_penalty = 0.5F};
  return requests;
}

void generate(const Checkpoint& model, std::vector<Sequence>& sequences, int new_tokens,
              const Step& step) {
  Scheduler scheduler(small_limits(model));
  for (Sequence& sequence : sequences) scheduler.add(sequence);
  for (auto chunks = scheduler.schedule(); !chunks.empty(); chunks = scheduler.schedule()) {
    const std::vector<int32_t> tokens = step(StepPlan(chunks));
    size_t row = 0;
    for (const auto& [sequence, count] : chunks) {
      scheduler.advance({sequence, count});
      if (sequence->uncached() == 0) sequence->tokens.push_back(tokens.at(row++));
      if (std::ssize(sequence->tokens) == sequence->prompt_tokens + new_tokens)
        scheduler.remove(*sequence);
    }
  }
}

std::vector<int32_t> greedy_step(Runner& leader, const StepPlan& plan) {
  const std::vector<SamplingJob> jobs(plan.sampled.size(), {{.temperature = 0}});
  return leader.step(plan, jobs).value();
}

std::vector<std::vector<Floats>> reference_logits(const Checkpoint& model,
                                                  const std::vector<Sequence>& generated) {
  const auto cpu = open_cpu();
  Runner runner(model, *cpu, join_group(*cpu, make_unique_id(*cpu), 1, 0), small_limits(model));
  std::vector<std::vector<Floats>> logits;
  for (const Sequence& whole : generated) {
    std::vector<Floats>& rows = logits.emplace_back();
    std::vector<Sequence> alone{
        {.tokens = {whole.tokens.begin(), whole.tokens.begin() + whole.prompt_tokens},
         .prompt_tokens = whole.prompt_tokens,
         .sampling = whole.sampling}};
    const int new_tokens = static_cast<int>(whole.tokens.size()) - whole.prompt_tokens;
    generate(model, alone, new_tokens, [&](const StepPlan& plan) {
      for (Floats& row : read(*cpu, runner.lead(plan))) rows.push_back(std::move(row));
      return std::vector{whole.tokens[alone[0].tokens.size()]};
    });
  }
  return logits;
}

// A logit's error is the sum of some fifty roundings on the way to it, each about half a unit of a
// typical logit. They add as random errors do, and the worst of many logits is five times the
// usual.
float logit_tolerance(const Floats& logits, ncclDataType_t type) {
  const float squares = std::inner_product(logits.begin(), logits.end(), logits.begin(), 0.0F);
  return 18 * unit_roundoff(type) * std::sqrt(squares / static_cast<float>(logits.size()));
}

}  // namespace llmbench::test
