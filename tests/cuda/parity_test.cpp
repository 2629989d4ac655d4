// Each operation but attention.

#include "tests/cuda/parity.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace llmbench::test {
namespace {

using namespace engine;

struct Shape {
  int rows;
  int cols;
};

using Parity = ParityTest;
INSTANTIATE_TEST_SUITE_P(Cuda, Parity, both_dtypes, dtype_in_name);

TEST_P(Parity, FreshMemoryIsZero) {
  const Buffer memory = gpu().allocate(1001 * gpu().activation_bytes());
  EXPECT_EQ(read(gpu(), Tensor{memory.get(), 1, 1001}), Floats(1001));
}

TEST_P(Parity, Embedding) {
  for (const Shape table : cases<Shape>({{1, 1}, {37, 45}, {5, 1099}, {9, 64}}, {{16000, 4096}})) {
    SCOPED_TRACE(table.cols);
    constexpr int first = 100;
    const Floats values = weights(table.rows * table.cols);
    const int last = first + table.rows - 1;
    const std::vector<int32_t> tokens{first, first - 1, last, last + 1, 0, (first + last) / 2};
    expect_same(0, 0, [&](Device& device, Uploads& uploads) {
      const Matrix matrix = uploads.matrix(values, table.cols);
      const Tensor out = uploads.blank(6, table.cols);
      device.embed(matrix, first, {.tokens = uploads.array(tokens), .token_count = 6}, out);
      device.synchronize();
      return out;
    });
  }
}

TEST_P(Parity, WeightsAreRoundedOnceAndOnlyIfTheyMustBe) {
  // More than one piece of a load, with f16's subnormals and more digits than either type holds.
  constexpr int rows = 5;
  constexpr int cols = 60'001;
  std::normal_distribution<float> distribution;
  Floats values(rows * cols);
  for (float& value : values) value = std::ldexp(distribution(random()), 12 - below(38));
  values.back() = 65504;
  Uploads uploads(gpu());
  const Matrix matrix = uploads.matrix(values, cols, Activation::none, WeightType::f32);
  const Tensor out = uploads.blank(rows, cols);
  gpu().embed(matrix, 0, {.tokens = uploads.array<int32_t>({0, 1, 2, 3, 4}), .token_count = rows},
              out);
  for (float& value : values) value = rounded(value, type());
  EXPECT_TRUE(read(gpu(), out) == values);
}

TEST_P(Parity, AWeightThatOverflowsIsAnError) {
  const float large = type() == ncclFloat16 ? -65520 : std::numeric_limits<float>::max();
  Uploads uploads(gpu());
  try {
    uploads.matrix({1, 2, 3, large}, 2, Activation::none, WeightType::f32);
    ADD_FAILURE() << "it was loaded";
  } catch (const std::runtime_error& error) {
    EXPECT_EQ(
        error.what(),
        std::string(type() == ncclFloat16
                        ? "a weight of -65520 is too large for dtype f16; use dtype bf16"
                        : "a weight of 3.4028235e+38 is too large for dtype bf16; use device cpu"));
  }
  EXPECT_NO_THROW(uploads.matrix({1, 2, 3, 4}, 2));
}

// On a GPU it is BLOOM's embedding, which has more than 2^31 weights and takes 6.7 GiB.
TEST_P(Parity, TheLastRowOfAHugeMatrix) {
  const Shape table = target().is_emulated ? Shape{700, 448} : Shape{250'880, 14'336};
  const int last = table.rows - 1;
  const Floats last_row = weights(table.cols);
  const Matrix matrix =
      gpu().load_matrix({table.rows, table.cols}, [&](int output, std::span<float> row) {
        std::ranges::fill(row, 0.0F);
        if (output == last) std::ranges::copy(last_row, row.begin());
      });
  Uploads uploads(gpu());
  const Tensor row = uploads.blank(1, table.cols);
  gpu().embed(matrix, 0, {.tokens = uploads.array<int32_t>({last}), .token_count = 1}, row);
  EXPECT_EQ(read(gpu(), row), last_row);

  const Tensor out = uploads.blank(1, table.rows);
  gpu().linear(row, matrix, out);
  Floats wanted(table.rows);
  for (const float weight : last_row) wanted.back() += weight * weight;
  expect_close(read(gpu(), out), wanted, 2, 0);
}

TEST_P(Parity, Norms) {
  for (const Shape shape : cases<Shape>({{1, 1}, {3, 31}, {2, 144}, {3, 1027}, {2, 4104}},
                                        {{512, 4096}, {7, 14'336}, {7, 16384}})) {
    SCOPED_TRACE(shape.cols);
    Floats residual = normal(shape.rows * shape.cols, 3);
    Floats delta = normal(residual.size());
    // Its square overflows f16, and real models have such outliers.
    residual.back() = 1024;
    // A first row so faint that epsilon counts.
    std::ranges::copy(normal(shape.cols, 0.01F), residual.begin());
    std::ranges::copy(normal(shape.cols, 0.01F), delta.begin());
    const Floats weight = normal(shape.cols);
    for (const Floats& bias : {Floats(), normal(shape.cols)}) {
      SCOPED_TRACE(bias.empty() ? "RMSNorm" : "LayerNorm");
      for (const bool in_place : {false, true}) {
        expect_same(1.01F, 5e-6F, [&](Device& device, Uploads& uploads) {
          const Tensor in = uploads.tensor(residual, shape.cols);
          const Tensor out = in_place ? in : uploads.blank(shape.rows, shape.cols);
          device.norm(in, uploads.norm(weight, bias, 1e-4F), out);
          return out;
        });

        // The sum is rounded, and it is the rounded sum that is normalised.
        Uploads on_gpu(gpu());
        const Tensor sum = on_gpu.tensor(residual, shape.cols);
        const Tensor addend = on_gpu.tensor(delta, shape.cols);
        const Tensor out = in_place ? addend : on_gpu.blank(shape.rows, shape.cols);
        gpu().add_and_norm(sum, addend, on_gpu.norm(weight, bias, 1e-4F), out);
        Floats wanted_sum(residual.size());
        for (size_t i = 0; i < wanted_sum.size(); ++i)
          wanted_sum[i] = rounded(residual[i] + delta[i], type());
        expect_close(read(gpu(), sum), wanted_sum, 0, 0);
        Uploads on_cpu(cpu());
        const Tensor wanted = on_cpu.tensor(wanted_sum, shape.cols);
        cpu().norm(wanted, on_cpu.norm(weight, bias, 1e-4F), wanted);
        expect_close(read(gpu(), out), read(cpu(), wanted), 1.01F, 5e-6F);
      }
    }
  }
}

TEST_P(Parity, LayerNormOfValuesFarFromZero) {
  // The squares' mean is 2^26 times the variance, so in f32 their difference would hold nothing.
  Floats row(4096, 256);
  row[5] = 258;
  Uploads uploads(gpu());
  const Tensor tensor = uploads.tensor(row, 4096);
  gpu().norm(tensor, uploads.norm(Floats(4096, 1), Floats(4096), 0), tensor);
  Floats wanted(4096, -1 / std::sqrt(4095.0F));
  wanted[5] = std::sqrt(4095.0F);
  expect_close(read(gpu(), tensor), wanted, 1.01F, 0);
}

TEST_P(Parity, Linear) {
  struct Case {
    int rows, inputs, outputs;
  };
  for (const Case shape : cases<Case>(
           {{1, 1, 1}, {1, 144, 75}, {5, 37, 19}, {7, 7, 7}, {33, 515, 70}}, {{1, 4096, 6144},
                                                                              {64, 11008, 4096},
                                                                              {512, 4096, 2752},
                                                                              {3, 4096, 16001},
                                                                              {9, 28'672, 1024}})) {
    SCOPED_TRACE(testing::Message() << shape.rows << "x" << shape.inputs << "x" << shape.outputs);
    const Floats in = normal(shape.rows * shape.inputs);
    const Floats values = weights(shape.outputs * shape.inputs);
    // Tensor cores truncate as they add, so their error grows with the number of terms.
    const float slack = 1e-6F + 1e-7F * static_cast<float>(shape.inputs);
    for (const Floats& bias : {Floats(), normal(shape.outputs, 3)}) {
      expect_same(1, slack, [&](Device& device, Uploads& uploads) {
        Matrix matrix = uploads.matrix(values, shape.inputs);
        matrix.bias = uploads.buffer(bias);
        const Tensor out = uploads.blank(shape.rows, shape.outputs);
        device.linear(uploads.tensor(in, shape.inputs), matrix, out);
        device.synchronize();
        return out;
      });
    }
  }
}

// Each row of the input picks a column of the weights, so that the products are exact.
TEST_P(Parity, Activations) {
  for (const Shape shape :
       cases<Shape>({{1, 2}, {3, 77}, {2, 1031}, {2, 192}}, {{64, 11008}, {5, 57'344}})) {
    Floats in(shape.rows * shape.rows);
    for (int row = 0; row < shape.rows; ++row) in[row * shape.rows + row] = 1;
    for (const Activation activation : {Activation::none, Activation::gelu, Activation::swiglu}) {
      SCOPED_TRACE(testing::Message()
                   << shape.cols << ", activation " << static_cast<int>(activation));
      const int outputs = activation == Activation::swiglu ? 2 * shape.cols : shape.cols;
      Floats values = weights(outputs * shape.rows);
      for (float& value : values) value *= 32;
      values[0] = -200;  // exp overflows
      values[1] = 200;
      for (const Floats& bias : {Floats(), normal(outputs)}) {
        expect_same(1.01F, 2e-6F, [&](Device& device, Uploads& uploads) {
          Matrix matrix = uploads.matrix(values, shape.rows, activation);
          matrix.bias = uploads.buffer(bias);
          const Tensor out = uploads.blank(shape.rows, shape.cols);
          device.linear_and_activate(uploads.tensor(in, shape.rows), matrix,
                                     uploads.blank(shape.rows, outputs), out);
          device.synchronize();
          return out;
        });
      }
    }
  }
}

TEST_P(Parity, RowSelection) {
  for (const int cols : {1, 45, 1099, 4096}) {
    const Floats in = normal(9 * cols);
    expect_same(0, 0, [&](Device& device, Uploads& uploads) {
      const Tensor out = uploads.blank(4, cols);
      device.select_rows(uploads.tensor(in, cols), uploads.array<int32_t>({8, 0, 3, 3}), out);
      return out;
    });
  }
}

TEST_P(Parity, Penalties) {
  const std::vector<SamplingParams> settings{
      {.repetition_penalty = 1.5F},
      {},
      {.frequency_penalty = 0.25F},
      {.presence_penalty = -1.5F},
      {.repetition_penalty = 0.7F, .frequency_penalty = 0.1F, .presence_penalty = 0.4F}};
  struct Case {
    int first_token, width, prompt, output;
  };
  for (const Case shard :
       cases<Case>({{0, 1, 1, 0}, {50, 77, 40, 60}, {0, 13, 3, 1100}, {9001, 9001, 1500, 700}},
                   {{64128, 64128, 30'000, 4000}, {0, 250'880, 2000, 100}})) {
    SCOPED_TRACE(shard.width);
    std::vector<Sequence> sequences(settings.size());
    std::vector<Chunk> chunks;
    for (size_t row = 0; row < settings.size(); ++row) {
      Sequence& sequence = sequences[row];
      sequence = {.cached = shard.prompt + shard.output - 1,
                  .prompt_tokens = shard.prompt,
                  .sampling = settings[row]};
      // Some lie on either side of the shard.
      const int lowest = std::max(0, shard.first_token - 5);
      while (sequence.uncached() < 1) sequence.tokens.push_back(lowest + below(shard.width + 10));
      chunks.push_back({&sequence, 1});
    }
    const Floats logits = normal(settings.size() * shard.width, 4);
    expect_same(1, 1e-5F, [&](Device& device, Uploads& uploads) {
      const Tensor tensor = uploads.tensor(logits, shard.width);
      device.apply_penalties(tensor, shard.first_token, upload(uploads, StepPlan(chunks)));
      return tensor;
    });
  }
}

class SamplingParity : public ParityTest {
 protected:
  void check_sampling(const std::vector<Floats>& rows, int shards, const SamplingParams& params);
};
INSTANTIATE_TEST_SUITE_P(Cuda, SamplingParity, both_dtypes, dtype_in_name);

// The devices add up the weights in different orders, so a draw that falls on the very edge between
// two tokens may go to either.
void SamplingParity::check_sampling(const std::vector<Floats>& rows, int shards,
                                    const SamplingParams& params) {
  const int count = static_cast<int>(rows.size());
  const int vocabulary = static_cast<int>(rows[0].size());
  SCOPED_TRACE(testing::Message() << vocabulary << " tokens, temperature " << params.temperature
                                  << ", top_k " << params.top_k << ", top_p " << params.top_p);
  const int width = (vocabulary + shards - 1) / shards;
  Floats sharded(shards * count * width, 100);  // padding that would win
  std::vector<double> draws(count);
  for (int row = 0; row < count; ++row) {
    for (int token = 0; token < vocabulary; ++token)
      sharded[(token / width * count + row) * width + token % width] = rows[row][token];
    draws[row] = (row + below(1000) / 1000.0) / count;
  }
  const auto sample_on = [&](Device& device, double shift) {
    std::vector<SamplingJob> jobs(count, {params});
    for (int row = 0; row < count; ++row)
      jobs[row].random = std::clamp(draws[row] + shift, 0.0, std::nextafter(1.0, 0.0));
    Uploads uploads(device);
    std::vector<int32_t> tokens(count, -1);
    device.sample({uploads.tensor(sharded, width).data, count, width, vocabulary}, jobs,
                  tokens.data());
    device.synchronize();
    return tokens;
  };
  const std::vector<int32_t> got = sample_on(gpu(), 0);
  const std::vector<int32_t> lowest = sample_on(cpu(), -3e-6);
  const std::vector<int32_t> highest = sample_on(cpu(), 3e-6);
  for (int row = 0; row < count; ++row) {
    EXPECT_GE(got[row], lowest[row]) << "in row " << row;
    EXPECT_LE(got[row], highest[row]) << "in row " << row;
  }
}

TEST_P(SamplingParity, OfRandomLogits) {
  struct Case {
    int rows, vocabulary, shards;
  };
  for (const Case shape :
       cases<Case>({{1, 1, 1}, {3, 50, 4}, {3, 2503, 3}},
                   {{64, 32000, 2}, {16, 128'256, 8}, {16, 49'153, 3}, {8, 250'880, 1}})) {
    std::vector<Floats> rows(shape.rows);
    for (Floats& row : rows) row = normal(shape.vocabulary, 2);
    for (const SamplingParams& params : std::vector<SamplingParams>{
             {.temperature = 0},
             {.temperature = 1},
             {.temperature = 2, .top_k = 5},
             {.temperature = 0.8F, .top_p = 0.6F},
             {.temperature = 1.5F, .top_k = 40, .top_p = 0.7F},
             {.temperature = 1e-4F, .top_k = 1 << 30},
         }) {
      check_sampling(rows, shape.shards, params);
    }
  }
}

TEST_P(SamplingParity, AmongTies) {
  // All negative, with eleven tokens in first place and many in second.
  Floats logits(1100);
  for (float& logit : logits) logit = static_cast<float>(-4 - below(9));
  for (int token = 63; token < 1100; token += 100) logits[token] = -0.5F;
  for (const SamplingParams& params : std::vector<SamplingParams>{{.temperature = 0},
                                                                  {.top_k = 3},
                                                                  {.top_k = 12},
                                                                  {.top_p = 0.3F},
                                                                  {.top_p = 0.8F},
                                                                  {.top_p = 1e-6F}}) {
    check_sampling(std::vector(5, logits), 2, params);
  }
}

TEST_P(Parity, GraphRunsOnlyWhenLaunchedAndReadsFreshData) {
  Uploads uploads(gpu());
  const Floats rows = normal(2 * 9);
  const Tensor in = uploads.tensor(rows, 9);
  const Tensor out = uploads.tensor(Floats(9), 9);
  int32_t* chosen = uploads.array<int32_t>({0});
  const Device::Graph graph = gpu().record([&] { gpu().select_rows(in, chosen, out); });
  ASSERT_TRUE(graph);
  EXPECT_EQ(read(gpu(), out), Floats(9));
  for (const int32_t row : {1, 0}) {
    gpu().upload(chosen, &row, sizeof row);
    graph();
    EXPECT_EQ(read(gpu(), out), Floats(rows.begin() + row * 9, rows.begin() + row * 9 + 9));
  }
}

}  // namespace
}  // namespace llmbench::test
