#include "engine/runtime/scheduler.h"

#include <list>
#include <map>
#include <random>
#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/runtime/step_plan.h"

namespace llmbench::engine {
namespace {

using testing::ElementsAre;
using testing::Pair;

Sequence make_sequence(int64_t request, size_t length) {
  return {.request = request,
          .tokens = std::vector<int32_t>(length, static_cast<int32_t>(request)),
          .prompt_tokens = static_cast<int>(length)};
}

// Schedules and pretends to run a step. Returns each request in it with its number of tokens.
std::vector<std::pair<int64_t, int>> step(Scheduler& scheduler) {
  std::vector<std::pair<int64_t, int>> ran;
  for (const Chunk& chunk : scheduler.schedule()) {
    ran.emplace_back(chunk.sequence->request, chunk.tokens);
    const bool samples = chunk.samples();
    scheduler.advance(chunk);
    if (samples) chunk.sequence->tokens.push_back(0);
  }
  return ran;
}

TEST(Scheduler, ANewPromptJoinsRunningRequestsInChunks) {
  Scheduler scheduler({.sequences = 2, .step_tokens = 10, .kv_blocks = 8});
  std::array sequences{make_sequence(1, 4), make_sequence(2, 20), make_sequence(3, 2)};
  for (Sequence& sequence : sequences) scheduler.add(sequence);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 4), Pair(2, 6)));
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 1), Pair(2, 9)));
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 1), Pair(2, 5)));
  scheduler.remove(sequences[0]);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(2, 1), Pair(3, 2)));
}

TEST(Scheduler, AFullCachePreemptsTheNewestWhichIsComputedAgain) {
  Scheduler scheduler({.sequences = 4, .step_tokens = 64, .kv_blocks = 2});
  std::array sequences{make_sequence(1, 16), make_sequence(2, 8)};
  for (Sequence& sequence : sequences) scheduler.add(sequence);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 16), Pair(2, 8)));
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 1)));
  EXPECT_EQ(scheduler.preemptions(), 1);
  scheduler.remove(sequences[0]);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(2, 9)));
}

TEST(Scheduler, ALongPromptGoesAtFullSizeOnlyWhileNoStreamWaitsForIt) {
  Scheduler scheduler({.sequences = 4, .step_tokens = 100, .kv_blocks = 64, .prefill_tokens = 20});
  std::array sequences{make_sequence(1, 150), make_sequence(2, 150)};
  scheduler.add(sequences[0]);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 100)));
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 50)));
  scheduler.add(sequences[1]);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 1), Pair(2, 20)));
  scheduler.remove(sequences[0]);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(2, 100)));
}

TEST(Scheduler, RequestsThatArriveTogetherTakeNoMoreStepsForTheLimit) {
  const auto steps_to_prefill = [](int prefill_tokens) {
    Scheduler scheduler(
        {.sequences = 16, .step_tokens = 512, .kv_blocks = 256, .prefill_tokens = prefill_tokens});
    std::list<Sequence> burst;
    for (int request = 1; request <= 16; ++request)
      scheduler.add(burst.emplace_back(make_sequence(request, 150)));
    int steps = 0;
    for (; !burst.back().is_decoding(); ++steps) step(scheduler);
    return steps;
  };
  EXPECT_EQ(steps_to_prefill(64), 5);
  EXPECT_EQ(steps_to_prefill(512), 5);
}

TEST(Scheduler, ShortPromptsPassALongOneWhichKeepsHalfOfTheStep) {
  Scheduler scheduler({.sequences = 4, .step_tokens = 100, .kv_blocks = 128, .prefill_tokens = 20});
  std::array sequences{make_sequence(1, 1000), make_sequence(2, 30), make_sequence(3, 35),
                       make_sequence(4, 600)};
  for (Sequence& sequence : sequences) scheduler.add(sequence);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 50), Pair(2, 30), Pair(3, 20)));
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(2, 1), Pair(1, 10), Pair(3, 10)));
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(2, 1), Pair(1, 15), Pair(3, 5)));
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(2, 1), Pair(3, 1), Pair(1, 20)));
}

Limits caching(int kv_blocks, std::optional<int> resident = {}) {
  return {.sequences = 4,
          .step_tokens = 256,
          .kv_blocks = kv_blocks,
          .resident_kv_blocks = resident,
          .prefix_caching = true};
}

// Runs a request alone, and returns how many tokens of its prompt were found in the cache.
int hits(Scheduler& scheduler, Sequence sequence, int steps = 1) {
  scheduler.add(sequence);
  const int found = sequence.prompt_tokens - step(scheduler).at(0).second;
  while (--steps > 0) step(scheduler);
  scheduler.remove(sequence);
  return found;
}

TEST(PrefixCache, FindsWholeBlocksOfPromptsAndOutputButNeverTheLastToken) {
  Scheduler scheduler(caching(16));
  EXPECT_EQ(hits(scheduler, make_sequence(1, 48)), 0);
  EXPECT_EQ(hits(scheduler, make_sequence(1, 48)), 32);
  EXPECT_EQ(hits(scheduler, make_sequence(1, 49)), 48);
  // Its output is zeros, and so is this next turn.
  EXPECT_EQ(hits(scheduler, make_sequence(0, 10), 25), 0);
  EXPECT_EQ(hits(scheduler, make_sequence(0, 60)), 32);
  EXPECT_EQ(scheduler.free_blocks(), 16);
}

TEST(PrefixCache, EvictsTheLeastRecentlyUsedFromItsTail) {
  Scheduler scheduler(caching(7));
  hits(scheduler, make_sequence(1, 49));
  hits(scheduler, make_sequence(2, 49));
  EXPECT_EQ(hits(scheduler, make_sequence(1, 49)), 48);
  hits(scheduler, make_sequence(3, 17));
  EXPECT_EQ(hits(scheduler, make_sequence(1, 49)), 48);
  EXPECT_EQ(hits(scheduler, make_sequence(2, 49)), 32);
}

TEST(PrefixCache, AStepThatWasAbandonedOffersNothing) {
  Scheduler scheduler(caching(8));
  Sequence abandoned = make_sequence(1, 49);
  scheduler.add(abandoned);
  scheduler.schedule();
  scheduler.remove(abandoned);
  EXPECT_EQ(hits(scheduler, make_sequence(1, 49)), 0);
}

TEST(PrefixCache, APreemptedRequestReusesWhatIsLeft) {
  Scheduler scheduler(caching(4));
  std::array sequences{make_sequence(1, 16), make_sequence(2, 48)};
  for (Sequence& sequence : sequences) scheduler.add(sequence);
  step(scheduler);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(1, 1)));
  scheduler.remove(sequences[0]);
  EXPECT_THAT(step(scheduler), ElementsAre(Pair(2, 49 - 32)));
}

TEST(PrefixCache, AStepOfSharedBlocksAndTheirHistoriesFitsTheRanksBuffer) {
  Limits limits = caching(12);
  limits.length = 140;
  limits.step_tokens = 130;
  Scheduler scheduler(limits);
  hits(scheduler, make_sequence(1, 129));
  std::vector sequences(4, make_sequence(1, 129));
  for (Sequence& sequence : sequences) {
    sequence.sampling.repetition_penalty = 2;
    scheduler.add(sequence);
  }
  const StepPlan plan(scheduler.schedule());
  EXPECT_EQ(plan.header.history, 4 * 129);
  EXPECT_LE(plan.words.size() - 3 * plan.header.tokens,
            StepPlan::max_words(limits) - 3 * limits.step_tokens);
}

// Random requests against a pretended cache, in which each slot holds a digest of all the tokens up
// to its own. A block that was wrongly shared, evicted or overwritten holds the wrong digests.
class RandomLoad : public testing::TestWithParam<Limits> {
 protected:
  void arrive(int64_t request) {
    // Few different blocks, so that many are alike but for what comes before them.
    Sequence& sequence = live.emplace_back(make_sequence(request, 1 + random() % 100));
    for (size_t at = 0; at < sequence.tokens.size(); ++at)
      sequence.tokens[at] = at % kv_block_tokens == 0 && random() % 3 == 0 ? 1 : 0;
    scheduler.add(sequence);
  }

  void check_the_choice(const std::vector<Chunk>& chunks, const std::set<Sequence*>& decoding) {
    ASSERT_EQ(chunks.empty(), live.empty());
    ASSERT_LE(std::ssize(chunks), limits.sequences);
    int tokens = 0;
    int prompt_tokens = 0;
    const Sequence* first_prompt = nullptr;
    std::set<Sequence*> chosen;
    for (const auto& [sequence, count] : chunks) {
      ASSERT_TRUE(count > 0 && count <= sequence->uncached() && chosen.insert(sequence).second);
      tokens += count;
      if (decoding.contains(sequence)) continue;
      prompt_tokens += count;
      if (first_prompt == nullptr) first_prompt = sequence;
    }
    ASSERT_LE(tokens, limits.step_tokens);
    for (Sequence* sequence : decoding) {
      if (sequence->blocks.empty()) continue;  // pre-empted
      ASSERT_TRUE(chosen.contains(sequence));
      ASSERT_TRUE(prompt_tokens <= limits.prefill_tokens || !first_prompt->interrupts);
    }
  }

  void check_the_blocks() {
    holders.clear();
    for (const Sequence& sequence : live) {
      for (const int32_t block : sequence.blocks) ++holders[block];
    }
    ASSERT_EQ(std::ssize(holders) + scheduler.free_blocks(), limits.kv_blocks);
    if (holders.empty()) return;
    shared += std::ranges::any_of(holders, [](const auto& entry) { return entry.second > 1; });
    most_held = std::max(most_held, static_cast<int>(holders.size()));
    // A step may pre-empt, and so have held more than it shows, only once all blocks are in use.
    if (scheduler.preemptions() > 0) return;
    ASSERT_LT(holders.rbegin()->first,
              std::max(most_held, limits.resident_kv_blocks.value_or(limits.kv_blocks)));
  }

  void compute(const Chunk& chunk) {
    Sequence& sequence = *chunk.sequence;
    uint64_t digest = 1;
    for (int at = 0; at < sequence.cached + chunk.tokens; ++at) {
      digest = digest * 1'000'003 + sequence.tokens[at];
      const int32_t block = sequence.blocks.at(at / kv_block_tokens);
      uint64_t& slot = slots.at(block * kv_block_tokens + at % kv_block_tokens);
      if (at >= sequence.cached) {
        ASSERT_EQ(holders[block], 1);
        slot = digest;
      }
      ASSERT_EQ(slot, digest);
    }
    const bool samples = chunk.samples();
    scheduler.advance(chunk);
    if (samples) sequence.tokens.push_back(0);
  }

  const Limits limits = GetParam();
  std::mt19937 random{7};
  Scheduler scheduler{limits};
  std::list<Sequence> live;
  std::vector<uint64_t> slots = std::vector<uint64_t>(limits.kv_blocks * kv_block_tokens);
  std::map<int32_t, int> holders;
  int most_held = 0;
  int shared = 0;
};

INSTANTIATE_TEST_SUITE_P(Scheduler, RandomLoad,
                         testing::Values(Limits{6, 40, 0, 128, 8, {}, 40, false},
                                         Limits{6, 40, 0, 128, 8, {}, 7, true},
                                         Limits{6, 6, 0, 128, 14, 3, 1, true},
                                         Limits{8, 200, 0, 128, 500, 10, 16, true}));

TEST_P(RandomLoad, EveryRequestEndsWithTheRightCacheAndNoBlockIsLost) {
  constexpr int turns = 10'000;
  for (int turn = 1; turn < turns || !live.empty(); ++turn) {
    ASSERT_LT(turn, 10 * turns);
    while (turn < turns && random() % 16 == 0) arrive(turn);
    std::set<Sequence*> decoding;
    for (Sequence& sequence : live) {
      if (sequence.is_decoding()) decoding.insert(&sequence);
    }
    const std::vector<Chunk> chunks = scheduler.schedule();
    check_the_choice(chunks, decoding);
    check_the_blocks();
    if (random() % 20 != 0) {  // or else the step is abandoned
      for (const Chunk& chunk : chunks) compute(chunk);
    }
    ASSERT_FALSE(HasFailure()) << "at turn " << turn;
    live.remove_if([&](Sequence& sequence) {
      const bool cancelled = turn < turns && random() % 100 == 0;
      const bool ends = cancelled || std::ssize(sequence.tokens) == limits.length;
      if (ends) scheduler.remove(sequence);
      return ends;
    });
  }
  EXPECT_EQ(scheduler.preemptions() > 0, limits.kv_blocks < 100);
  EXPECT_EQ(shared > 0, limits.prefix_caching);
  EXPECT_EQ(scheduler.free_blocks(), limits.kv_blocks);
}

TEST(StepPlan, LaysOutABatch) {
  Sequence decoding{.request = 3, .tokens = {7, 8, 9}, .cached = 2, .blocks = {5}};
  Sequence prefilling{.request = 4, .tokens = {1, 2, 3}, .blocks = {6, 2}};
  const StepPlan plan(std::array{Chunk{&decoding, 1}, Chunk{&prefilling, 2}});
  const Batch batch = StepPlan::view(plan.header, plan.words.data());
  const auto list = [](const int32_t* first, int size) { return std::vector(first, first + size); };
  EXPECT_THAT(list(batch.tokens, batch.token_count), ElementsAre(9, 1, 2));
  EXPECT_THAT(list(batch.positions, 3), ElementsAre(2, 0, 1));
  EXPECT_THAT(list(batch.table_starts, 3), ElementsAre(0, 1, 1));
  EXPECT_THAT(list(batch.block_tables, 3), ElementsAre(5, 6, 2));
  EXPECT_THAT(list(batch.logit_rows, batch.logit_count), ElementsAre(0));
  EXPECT_EQ(plan.header.newest_request, 4);
  EXPECT_EQ(batch.penalties, nullptr);
  EXPECT_EQ(plan.words.size(), 3 * 3 + 1 + 3);
}

TEST(StepPlan, SendsTheHistoryOfOnlyTheRequestsWithAPenalty) {
  Sequence plain{.tokens = {1, 2}, .cached = 1, .blocks = {4}};
  Sequence penalised{.tokens = {7, 8, 9},
                     .cached = 2,
                     .blocks = {5},
                     .prompt_tokens = 2,
                     .sampling = {.presence_penalty = 0.5}};
  const StepPlan plan(std::array{Chunk{&plain, 1}, Chunk{&penalised, 1}});
  const Batch batch = StepPlan::view(plan.header, plan.words.data());
  EXPECT_EQ(plan.header.penalised, 1);
  EXPECT_EQ(batch.penalties[0].presence, 0);
  EXPECT_EQ(batch.penalties[1].presence, 0.5);
  EXPECT_EQ(batch.penalties[1].output_tokens, 1);
  EXPECT_THAT(std::vector(batch.history, batch.history + plan.header.history),
              ElementsAre(7, 8, 9));
  EXPECT_THAT(std::vector(batch.block_tables, batch.block_tables + 2), ElementsAre(4, 5));
}

TEST(StepPlan, AHeaderThatAMismatchHasGarbledIsNotPossible) {
  const Limits limits{.sequences = 2, .step_tokens = 8, .kv_blocks = 4};
  EXPECT_TRUE(StepPlan::is_possible({}, limits));
  EXPECT_TRUE(StepPlan::is_possible({.words = 30, .tokens = 8, .logits = 2}, limits));
  for (const StepHeader& header : {StepHeader{.words = int64_t{1} << 40, .tokens = 1},
                                   {.tokens = 9},
                                   {.tokens = -1},
                                   {.tokens = 8, .logits = 3},
                                   {.words = 9, .tokens = 1, .history = 10}}) {
    EXPECT_FALSE(StepPlan::is_possible(header, limits));
  }
}

TEST(Limits, ASequenceAlwaysFitsTheCache) {
  const ModelConfig config{.layers = 2, .kv_heads = 1, .head_dim = 8, .max_positions = 1000};
  EXPECT_EQ(resolve_limits({}, config).length, 1000);
  EXPECT_EQ(resolve_limits({.kv_blocks = 4}, config).length, 64);
  EXPECT_THROW(resolve_limits({.max_model_len = 65, .kv_blocks = 4}, config), std::runtime_error);
  EXPECT_THROW(resolve_limits({.max_model_len = 1001}, config), std::runtime_error);
}

TEST(Limits, TheCpuTouchesABoundedPartOfTheCache) {
  const ModelConfig small{.layers = 2, .kv_heads = 1, .head_dim = 8, .max_positions = 1000};
  const ModelConfig large{.layers = 32, .kv_heads = 8, .head_dim = 128, .max_positions = 1000};
  EXPECT_EQ(resolve_limits({}, small).resident_kv_blocks, 1024);
  EXPECT_EQ(resolve_limits({}, large).resident_kv_blocks, 128);  // of 4 MiB
  EXPECT_EQ(resolve_limits({.kv_blocks = 4, .resident_kv_blocks = 9}, small).resident_kv_blocks, 4);
  EXPECT_EQ(resolve_limits({}, small, "cuda").resident_kv_blocks, std::nullopt);
}

}  // namespace
}  // namespace llmbench::engine
