#include "engine/device/cpu/kernels.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "engine/device/cpu/sampler.h"

namespace llmbench::engine::cpu {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using Floats = std::vector<float>;

// Each instruction set that was compiled and that this processor has.
class Kernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  Floats random_floats(size_t size) {
    Floats values(size);
    for (float& value : values)
      value = static_cast<float>(random_() % 257) / 64 - 2;  // exact in bf16
    return values;
  }

 private:
  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(Targets, Kernels, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(Kernels, RunTheChosenInstructionSet) {
  EXPECT_STREQ(instruction_set(), hwy::TargetName(GetParam()));
}

TEST_P(Kernels, MatmulIsExactOnOddShapes) {
  for (const auto [rows, outputs, inputs] :
       {std::array{1, 1, 1}, {1, 301, 37}, {2, 131, 5}, {3, 17, 64}, {4, 33, 9}, {87, 70, 19}}) {
    const Floats in = random_floats(rows * inputs);
    const Floats weights = random_floats(outputs * inputs);
    const std::unique_ptr<void, decltype(&std::free)> memory(
        std::aligned_alloc(64, (packed_bytes(outputs, inputs) + 63) / 64 * 64), std::free);
    std::memset(memory.get(), 0, packed_bytes(outputs, inputs));
    const PackedWeights packed{static_cast<uint16_t*>(memory.get()), outputs, inputs};
    Floats expected(rows * outputs);
    Floats unpacked(weights.size());
    for (int output = 0; output < outputs; ++output) {
      std::vector<uint16_t> bits;
      for (int input = 0; input < inputs; ++input) {
        const float weight = weights[output * inputs + input];
        bits.push_back(static_cast<uint16_t>(std::bit_cast<uint32_t>(weight) >> 16));
        for (int row = 0; row < rows; ++row)
          expected[row * outputs + output] += in[row * inputs + input] * weight;
      }
      pack_row(packed, output, bits.data());
      unpack_row(packed, output, &unpacked[output * inputs]);
    }
    Floats out(expected.size());
    matmul(in.data(), rows, packed, out.data());
    EXPECT_EQ(out, expected) << rows << " x " << outputs << " x " << inputs;
    EXPECT_EQ(unpacked, weights);
  }
}

TEST_P(Kernels, ElementwiseOnesMatchTheirFormulas) {
  constexpr int size = 37;
  Floats in = random_floats(2 * size);
  const Floats weight = random_floats(size);
  double squares = 0;
  for (int i = 0; i < size; ++i) squares += in[i] * in[i];
  Floats out(size);
  rms_norm(in.data(), weight.data(), 0.5F, size, out.data());
  for (int i = 0; i < size; ++i)
    EXPECT_NEAR(out[i], in[i] * weight[i] / std::sqrt(squares / size + 0.5), 1e-5);

  in[0] = -1000;
  in[1] = 1000;
  swiglu(in.data(), size, out.data());
  for (int i = 0; i < size; ++i)
    EXPECT_NEAR(out[i], in[i] * in[size + i] / (1 + std::exp(-1.0 * in[i])), 1e-5);

  out = weight;
  add(out.data(), in.data(), size);
  for (int i = 0; i < size; ++i) EXPECT_EQ(out[i], weight[i] + in[i]);
}

TEST_P(Kernels, AttentionReadsItsOwnPagesUpToItsPosition) {
  constexpr int dim = 22;
  constexpr int length = 21;
  const HeadLayout heads{
      .head_dim = dim, .query_heads = 1, .kv_heads = 1, .queries_per_kv_head = 1};
  const std::array<int32_t, 2> blocks{2, 0};
  Floats cache = random_floats(3 * 2 * kv_block_tokens * dim);  // stale contents
  const Floats tokens = random_floats(length * 3 * dim);
  const float* query = &tokens[(length - 1) * 3 * dim];
  Floats expected(dim);
  double total = 0;
  for (int position = 0; position < length; ++position) {
    const float* qkv = &tokens[position * 3 * dim];
    cache_token(qkv, heads, {blocks.data(), position}, cache.data());
    const double weight =
        std::exp(std::inner_product(query, query + dim, qkv + dim, 0.0) / std::sqrt(dim));
    total += weight;
    for (int i = 0; i < dim; ++i) expected[i] += static_cast<float>(weight * qkv[2 * dim + i]);
  }
  for (float& value : expected) value /= static_cast<float>(total);
  Floats scratch;
  Floats out(dim);
  attend(query, heads, {blocks.data(), length - 1}, cache.data(), scratch, out.data());
  EXPECT_THAT(out, Pointwise(FloatNear(1e-5F), expected));
}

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

}  // namespace
}  // namespace llmbench::engine::cpu
