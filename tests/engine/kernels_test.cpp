// Each vector path that this processor can run, against the formulas in doubles.

#include "engine/device/cpu/kernels.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include <gtest/gtest.h>
#include <hwy/aligned_allocator.h>
#include <hwy/targets.h>

#include "engine/device/cpu/query_tiles.h"

namespace llmbench::engine::cpu {
namespace {

using Floats = std::vector<float>;

// Unlike gmock's, it is quick on large arrays, and names the first difference.
testing::AssertionResult are_near(const Floats& actual, const Floats& expected, double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(actual.at(i) - expected[i]) <= tolerance * (1 + std::abs(expected[i])))) {
      return testing::AssertionFailure() << i << ": " << actual[i] << " is not " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

struct Layer {
  Layer(const MatrixShape& shape, Floats all_weights, Floats all_biases)
      : weights(std::move(all_weights)),
        biases(std::move(all_biases)),
        packed(shape),
        memory(hwy::AllocateAligned<std::byte>(packed.bytes() + 1)) {
    std::fill_n(memory.get(), packed.bytes(), std::byte{});
    packed.data = memory.get();
    packed.bias = biases.empty() ? nullptr : biases.data();
    for (int output = 0; output < shape.outputs; ++output) packed.write_row(output, row(output));
  }

  std::span<const float> row(size_t output) const {
    return std::span(weights).subspan(output * packed.shape.inputs, packed.shape.inputs);
  }

  Floats apply_plainly(const Floats& in, int rows) const {
    const MatrixShape& shape = packed.shape;
    Floats out;
    for (size_t token = 0; token < static_cast<size_t>(rows); ++token) {
      const auto linear = [&](int output) {
        double sum = biases.empty() ? 0 : biases[output];
        const float* value = in.data() + token * shape.inputs;
        for (const double weight : row(output)) sum += weight * *value++;
        return sum;
      };
      for (int result = 0; result < shape.results(); ++result) {
        double x = linear(result);
        if (shape.activation == Activation::swiglu) {
          x = x / (1 + std::exp(-x)) * linear(shape.results() + result);
        } else if (shape.activation == Activation::gelu) {
          x *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
        }
        out.push_back(static_cast<float>(x));
      }
    }
    return out;
  }

  Floats weights;
  Floats biases;
  PackedWeights packed;
  hwy::AlignedFreeUniquePtr<std::byte[]> memory;
};

// Some sequences' tokens, as a step has them, over a cache that starts full of stale values.
struct Step {
  Batch batch(int first_row) const {
    return {.positions = &positions[first_row],
            .table_starts = &table_starts[first_row],
            .block_tables = block_tables.data()};
  }
  float* row(size_t index) { return &qkv[index * heads.qkv_width()]; }
  int rows() const { return static_cast<int>(positions.size()); }

  Floats attend_to(int first_row, int count, const float* slopes) {
    Floats out(size_t{1} * count * heads.query_heads * heads.head_dim);
    std::vector<QueryTile> tiles;
    make_query_tiles({row(first_row), count, heads.qkv_width()}, heads, slopes, batch(first_row),
                     {out.data(), count, heads.query_heads * heads.head_dim}, tiles);
    Floats scratch(1 << 12, NAN);
    for (const QueryTile& tile : tiles) attend(tile, heads, cache.data(), scratch);
    return out;
  }

  void attend_plainly(int token, int head, double slope, Floats& out) {
    const int dim = heads.head_dim;
    const float* query = row(token) + head * dim;
    std::vector<double> sums(dim);
    double total = 0;
    for (int back = 0; back <= positions[token]; ++back) {
      const float* key = row(token - back) + (heads.query_heads + heads.kv_head_of(head)) * dim;
      const double weight = std::exp(
          std::inner_product(query, query + dim, key, 0.0) / std::sqrt(dim) - slope * back);
      total += weight;
      for (int i = 0; i < dim; ++i) sums[i] += weight * key[heads.kv_heads * dim + i];
    }
    for (const double sum : sums) out.push_back(static_cast<float>(sum / total));
  }

  HeadLayout heads;
  std::vector<int32_t> block_tables{2, 0, 5, 4, 1, 3};
  std::vector<int32_t> positions;
  std::vector<int32_t> table_starts;
  Floats qkv;
  Floats cache;
};

class Kernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  // Later versions of Highway have several such targets.
  static bool is_avx512() { return HWY_ARCH_X86 != 0 && GetParam() <= HWY_AVX3; }

  // From -1 to 1, with every bit that the type has.
  Floats random_floats(size_t size, WeightType type = WeightType::f32) {
    const int steps = type == WeightType::bf16 ? 256 : type == WeightType::f16 ? 2048 : 1 << 24;
    Floats values(size);
    for (float& value : values) {
      value = static_cast<float>(static_cast<int>(random_() % (2 * steps)) - steps) /
              static_cast<float>(steps);
    }
    return values;
  }

  Layer random_layer(const MatrixShape& shape, bool has_bias) {
    return {shape, random_floats(size_t{1} * shape.outputs * shape.inputs, shape.type),
            random_floats(has_bias ? shape.outputs : 0)};
  }

  Step random_step(const HeadLayout& heads) {
    Step step{.heads = heads};
    for (const auto [table_start, length] : {std::array{0, 35}, {3, 1}, {4, 32}}) {
      for (int position = 0; position < length; ++position) {
        step.positions.push_back(position);
        step.table_starts.push_back(table_start);
      }
    }
    step.qkv = random_floats(step.positions.size() * heads.qkv_width());
    step.cache.assign(
        step.block_tables.size() * 2 * kv_block_tokens * heads.kv_heads * heads.head_dim, NAN);
    for (int row = 0; row < step.rows(); ++row) {
      const Context context{&step.block_tables[step.table_starts[row]], step.positions[row]};
      cache_token(step.row(row), heads, context, step.cache.data());
    }
    return step;
  }

  // Every tile's height and width, odd inputs, ragged panels, and more rows than one band holds.
  template <typename Check>
  void for_each_product(WeightType type, const Check& check) {
    for (const Activation activation : {Activation::none, Activation::gelu, Activation::swiglu}) {
      for (const auto [rows, outputs, inputs] : {std::array{1, 2, 1},
                                                 {1, 702, 337},
                                                 {2, 230, 5},
                                                 {3, 194, 64},
                                                 {4, 34, 9},
                                                 {5, 64, 0},
                                                 {7, 34, 10},
                                                 {16, 34, 11},
                                                 {17, 70, 191},
                                                 {53, 38, 1400}}) {
        SCOPED_TRACE(testing::Message() << rows << " x " << outputs << " x " << inputs
                                        << ", activation " << static_cast<int>(activation));
        check(random_layer({outputs, inputs, type, activation}, rows % 2 == 1),
              random_floats(size_t{1} * rows * inputs), rows);
      }
    }
    for (int panels = 1; panels <= 19; ++panels) {
      SCOPED_TRACE(testing::Message() << panels << " panels");
      for (const int rows : {2, 3}) {
        check(random_layer({2 * vector_lanes() * panels - 1, 3, type}, true),
              random_floats(size_t{3} * rows), rows);
      }
    }
  }

  // `multiply` is right for all rows on three threads, and gives the same bits for a row alone.
  template <typename Multiply>
  void expect_product(const Layer& layer, const Floats& in, int rows, const Floats& expected,
                      const Multiply& multiply) {
    Floats together(expected.size(), NAN);
    multiply(in.data(), rows, together.data(), three_threads_);
    EXPECT_TRUE(are_near(together, expected, 2e-4));
    Floats alone(expected.size(), NAN);
    for (size_t row = 0; row < static_cast<size_t>(rows); ++row) {
      multiply(in.data() + row * layer.packed.shape.inputs, 1,
               &alone[row * layer.packed.shape.results()], one_thread_);
    }
    EXPECT_TRUE(are_near(alone, together, 0));
  }

 private:
  std::mt19937 random_{1};
  ThreadPool one_thread_{1};
  ThreadPool three_threads_{3};
};

INSTANTIATE_TEST_SUITE_P(Targets, Kernels, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(Kernels, RunTheChosenInstructionSet) {
  EXPECT_STREQ(instruction_set(), is_avx512() ? "AVX-512" : hwy::TargetName(GetParam()));
}

TEST_P(Kernels, KeepEveryFiniteWeightExactly) {
  for (const WeightType type : {WeightType::bf16, WeightType::f16}) {
    Floats values;
    for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
      const float value =
          (type == WeightType::f16 ? from_f16 : from_bf16)(static_cast<uint16_t>(bits));
      if (std::isfinite(value)) values.push_back(value);
    }
    const int outputs = static_cast<int>(values.size());
    const Layer layer({outputs, 1, type}, values, {});
    Floats read(outputs);
    for (int output = 0; output < outputs; ++output) {
      layer.packed.read_row(output, {&read[output], 1});
    }
    EXPECT_TRUE(are_near(read, values, 0));
    const float one = 1;
    ThreadPool threads(1);
    matmul(&one, 1, layer.packed, read.data(), threads);
    EXPECT_TRUE(are_near(read, values, 0));
  }
}

TEST_P(Kernels, MultiplyByWeightsOfEachType) {
  for (const WeightType type : {WeightType::bf16, WeightType::f16, WeightType::f32}) {
    for_each_product(type, [&](const Layer& layer, const Floats& in, int rows) {
      expect_product(layer, in, rows, layer.apply_plainly(in, rows),
                     [&](const float* from, int count, float* to, ThreadPool& threads) {
                       matmul(from, count, layer.packed, to, threads);
                     });
    });
  }
}

TEST_P(Kernels, MultiplyInBf16) {
  if (is_avx512() && !has_bf16_products()) {
    GTEST_SKIP() << "this processor has AVX-512 without BF16";
  }
  for_each_product(WeightType::bf16, [&](const Layer& layer, const Floats& in, int rows) {
    std::vector<uint16_t> scratch(2 * in.size(), 0x7FC0);  // stale values, none of them a number
    Floats rounded = in;
    for (float& value : rounded) value = from_bf16(to_bf16(value));
    expect_product(layer, in, rows, layer.apply_plainly(rounded, rows),
                   [&](const float* from, int count, float* to, ThreadPool& threads) {
                     matmul_in_bf16(from, count, layer.packed, to, threads, scratch);
                   });
  });
}

TEST_P(Kernels, ActivateHugeSumsWithoutOverflow) {
  for (const Activation activation : {Activation::gelu, Activation::swiglu}) {
    const Layer layer({4, 1, WeightType::f32, activation}, {1e6F, -1e6F, 2, 3}, {});
    const Floats in{1};
    Floats out(layer.packed.shape.results());
    ThreadPool threads(1);
    matmul(in.data(), 1, layer.packed, out.data(), threads);
    EXPECT_TRUE(are_near(out, layer.apply_plainly(in, 1), 1e-6));
  }
}

TEST_P(Kernels, AddAndNormalize) {
  for (const int size : {3, 37, 1100}) {
    const Floats weight = random_floats(size);
    const Floats bias = random_floats(size);
    Floats in(size, 10);  // a mean that dwarfs the spread
    add(in.data(), bias.data(), size);
    for (int i = 0; i < size; ++i) ASSERT_EQ(in[i], 10 + bias[i]);

    for (const bool centred : {false, true}) {
      const double mean = centred ? std::accumulate(in.begin(), in.end(), 0.0) / size : 0;
      double squares = 0;
      for (const float value : in) squares += (value - mean) * (value - mean);
      Floats expected(size);
      for (int i = 0; i < size; ++i) {
        expected[i] = static_cast<float>(
            (in[i] - mean) * weight[i] / std::sqrt(squares / size + 0.5) + (centred ? bias[i] : 0));
      }
      Floats out = in;
      normalize(out.data(), weight.data(), centred ? bias.data() : nullptr, 0.5F, size, out.data());
      EXPECT_TRUE(are_near(out, expected, 1e-5)) << size;
    }
  }
}

TEST_P(Kernels, ExponentiateAndFindMaxima) {
  for (const size_t size : {1, 7, 64, 131, 2500}) {
    const Floats values = random_floats(size);
    Floats maxima;
    find_maxima(values, maxima);
    Floats expected((size + maxima_span - 1) / maxima_span, -2);
    for (size_t i = 0; i < size; ++i) {
      expected[i / maxima_span] = std::max(expected[i / maxima_span], values[i]);
    }
    EXPECT_EQ(maxima, expected);

    const float largest = std::ranges::max(values);
    expected = values;
    for (float& value : expected) value = std::exp(3 * (value - largest));
    Floats weights = values;
    const double total = exponentiate(weights, 3);
    EXPECT_NEAR(total / std::accumulate(expected.begin(), expected.end(), 0.0), 1, 1e-5);
    EXPECT_TRUE(are_near(weights, expected, 1e-6));
  }
}

TEST_P(Kernels, RotateQueriesAndKeysAtAnyPosition) {
  constexpr int half = 19;
  const HeadLayout heads{.head_dim = 2 * half, .query_heads = 2, .kv_heads = 1};
  Floats frequencies(half);
  for (int i = 0; i < half; ++i)
    frequencies[i] = static_cast<float>(std::pow(1e4, -1.0 * i / half));
  for (const int position : {0, 7, 131'071}) {
    Floats qkv = random_floats(heads.qkv_width());
    Floats expected = qkv;
    for (int head = 0; head < 3; ++head) {
      for (int i = 0, at = head * 2 * half; i < half; ++i, ++at) {
        const double angle = static_cast<float>(position) * frequencies[i];
        expected[at] = static_cast<float>(qkv[at] * cos(angle) - qkv[at + half] * sin(angle));
        expected[at + half] =
            static_cast<float>(qkv[at + half] * cos(angle) + qkv[at] * sin(angle));
      }
    }
    rotate(qkv.data(), heads, frequencies.data(), position);
    EXPECT_TRUE(are_near(qkv, expected, 2e-6)) << position;
  }
}

TEST_P(Kernels, AttendToOwnPagesUpToOwnPosition) {
  const Floats slopes{0.5F, 0.25F, 0.125F, 0.01F, 0.7F, 0.3F, 0.2F, 0.1F};
  // The second starts and ends inside a group, and the third's group is larger than a tile.
  for (const HeadLayout& heads : {HeadLayout{6, 0, 1, 0, 1, 1}, HeadLayout{86, 2, 6, 0, 3, 3},
                                  HeadLayout{32, 0, 8, 0, 1, 8}}) {
    for (const bool alibi : {false, true}) {
      SCOPED_TRACE(testing::Message() << "head_dim " << heads.head_dim << ", ALiBi " << alibi);
      Step step = random_step(heads);
      Floats expected;
      Floats alone;
      for (int row = 0; row < step.rows(); ++row) {
        for (int head = 0; head < heads.query_heads; ++head) {
          step.attend_plainly(row, head, alibi ? slopes[head] : 0, expected);
        }
        const Floats out = step.attend_to(row, 1, alibi ? slopes.data() : nullptr);
        alone.insert(alone.end(), out.begin(), out.end());
      }
      EXPECT_TRUE(are_near(alone, expected, 1e-5));
      EXPECT_TRUE(
          are_near(step.attend_to(0, step.rows(), alibi ? slopes.data() : nullptr), alone, 0));
    }
  }
}

}  // namespace
}  // namespace llmbench::engine::cpu
