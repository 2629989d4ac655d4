#include "engine/device/cpu/sampler.h"

#include <cmath>
#include <numeric>
#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace llmbench::engine::cpu {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using Floats = std::vector<float>;

// The share of evenly spread draws that each token gets.
Floats shares(const Floats& probabilities, const SamplingParams& params) {
  constexpr int draws = 2000;
  Floats share(probabilities.size());
  Sampler sampler;
  for (int draw = 0; draw < draws; ++draw) {
    Floats logits = probabilities;
    for (float& logit : logits) logit = std::log(logit);
    share.at(sampler.sample(logits, {.params = params, .random = (draw + 0.5) / draws})) +=
        1.0F / draws;
  }
  return share;
}

auto near(const Floats& expected) {
  return Pointwise(FloatNear(0.002F), expected);
}

TEST(Sampler, FollowsTemperatureThenTopKThenTopP) {
  const Floats chances{0.1F, 0.4F, 0.2F, 0.3F};
  EXPECT_THAT(shares(chances, {}), near(chances));
  EXPECT_THAT(shares(chances, {.temperature = 0}), near({0, 1, 0, 0}));
  EXPECT_THAT(shares(chances, {.temperature = 0.5}),
              near({1 / 30.F, 16 / 30.F, 4 / 30.F, 9 / 30.F}));
  EXPECT_THAT(shares(chances, {.top_k = 2}), near({0, 4 / 7.F, 0, 3 / 7.F}));
  EXPECT_THAT(shares(chances, {.top_p = 0.75}), near({0, 4 / 9.F, 2 / 9.F, 3 / 9.F}));
  EXPECT_THAT(shares(chances, {.top_p = 1e-9F}), near({0, 1, 0, 0}));
  // After top-k the first two hold 7/9, which is enough.
  EXPECT_THAT(shares(chances, {.top_k = 3, .top_p = 0.75}), near({0, 4 / 7.F, 0, 3 / 7.F}));
  EXPECT_THAT(shares({0.5, 0.2F, 0.2F, 0.1F}, {.top_k = 2}), near({5 / 9.F, 2 / 9.F, 2 / 9.F, 0}));
}

TEST(Sampler, PenalisesEachShardAsVllmDoes) {
  const std::vector<int32_t> history{4, 0, 0, 1, 2, 3, 2, 2};
  const Penalty penalty{.repetition = 2,
                        .frequency = 0.5,
                        .presence = 0.25,
                        .history_start = 1,
                        .prompt_tokens = 3,
                        .output_tokens = 4};
  Floats logits{4, -4, 8, -1, 5};
  Sampler().apply_penalties(std::span(logits).first(3), 0, penalty, history.data());
  Sampler().apply_penalties(std::span(logits).last(2), 3, penalty, history.data());
  EXPECT_THAT(logits, ElementsAre(2, -8, 4 - 1.5 - 0.25, -2 - 0.5 - 0.25, 5));
}

// Each token's chance, found by sorting them all.
std::vector<double> chances_by_sorting(const Floats& logits, const SamplingParams& params) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t token) { return logits[token]; });
  const float kth = logits[order[params.top_k > 0 ? params.top_k - 1 : order.size() - 1]];
  std::vector<double> chances(logits.size());
  for (const size_t token : order) {
    if (logits[token] >= kth) chances[token] = std::exp(logits[token] / params.temperature);
  }
  const double total = std::accumulate(chances.begin(), chances.end(), 0.0);
  double kept = 0;
  for (const size_t token : order) {
    if (params.top_p < 1 && kept >= params.top_p * total) chances[token] = 0;
    kept += chances[token];
  }
  for (double& chance : chances) chance /= kept;
  return chances;
}

TEST(Sampler, ChoosesAsAFullSortWould) {
  std::mt19937 random(3);
  Floats logits(1001);
  for (float& logit : logits) logit = static_cast<float>(random() % 300) / 64;  // with many ties
  Sampler sampler;
  Floats copy = logits;
  EXPECT_EQ(sampler.sample(copy, {.params = {.temperature = 0}}),
            std::ranges::max_element(logits) - logits.begin());

  for (const int top_k : {0, 1, 10, 100}) {
    for (const float top_p : {1.0F, 0.9F, 0.3F}) {
      const SamplingParams params{.temperature = 0.8F, .top_k = top_k, .top_p = top_p};
      const std::vector<double> chances = chances_by_sorting(logits, params);
      double before = 0;
      for (int token = 0; token < std::ssize(logits); before += chances[token++]) {
        if (chances[token] == 0) continue;
        copy = logits;
        ASSERT_EQ(sampler.sample(copy, {params, before + chances[token] / 2}), token)
            << "top_k " << top_k << ", top_p " << top_p;
      }
    }
  }
}

TEST(Sampler, GivesSomeTokenWhenLogitsAreNotNumbers) {
  for (const float odd : {NAN, INFINITY, -INFINITY}) {
    for (const size_t every : {1, 7}) {
      for (const SamplingParams& params : {SamplingParams{.temperature = 0},
                                           {},
                                           {.top_k = 2},
                                           {.top_p = 0.5},
                                           {.top_k = 90, .top_p = 0.5}}) {
        Floats logits(300, 1);
        for (size_t token = 0; token < logits.size(); token += every) logits[token] = odd;
        EXPECT_THAT(Sampler().sample(logits, {params, 0.5}),
                    testing::AllOf(testing::Ge(0), testing::Lt(300)));
      }
    }
  }
}

}  // namespace
}  // namespace llmbench::engine::cpu
