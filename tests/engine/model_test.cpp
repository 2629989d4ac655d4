#include <cmath>
#include <numeric>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/model/sharding.h"
#include "engine/runtime/faults/fault.h"
#include "tests/engine/thread_ranks.h"

namespace llmbench::engine {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Vector = std::vector<double>;

// Llama as the textbook has it: one token at a time, in doubles, with no shards and no pages.
class PlainLlama {
 public:
  explicit PlainLlama(const Checkpoint& checkpoint)
      : checkpoint_(checkpoint),
        config_(checkpoint.config()),
        keys_(config_.layers),
        values_(config_.layers) {}

  Vector logits_after(int token) {
    Vector x = row(
        checkpoint_.matrix("model.embed_tokens.weight", config_.vocab_size, config_.hidden_size),
        token);
    const auto add = [&](const Vector& delta) {
      std::ranges::transform(x, delta, x.begin(), std::plus());
    };
    for (int layer = 0; layer < config_.layers; ++layer) {
      const std::string prefix = "model.layers." + std::to_string(layer) + ".";
      add(attention(layer, prefix + "self_attn.", norm(prefix + "input_layernorm", x)));
      const Vector hidden = norm(prefix + "post_attention_layernorm", x);
      Vector gated = linear(prefix + "mlp.gate_proj", config_.intermediate_size, hidden);
      const Vector up = linear(prefix + "mlp.up_proj", config_.intermediate_size, hidden);
      for (size_t i = 0; i < up.size(); ++i) gated[i] *= up[i] / (1 + std::exp(-gated[i]));
      add(linear(prefix + "mlp.down_proj", config_.hidden_size, gated));
    }
    return linear("lm_head", config_.vocab_size, norm("model.norm", x));
  }

 private:
  static Vector row(const StoredTensor& tensor, int index) {
    std::vector<float> values(tensor.cols);
    tensor.read_f32(index, 0, values);
    return {values.begin(), values.end()};
  }

  Vector linear(const std::string& name, int outputs, const Vector& x) const {
    const StoredTensor weights = checkpoint_.matrix(name + ".weight", outputs, std::ssize(x));
    Vector y(outputs);
    for (int i = 0; i < outputs; ++i)
      y[i] = std::inner_product(x.begin(), x.end(), row(weights, i).begin(), 0.0);
    return y;
  }

  Vector norm(const std::string& name, const Vector& x) const {
    const double mean_square =
        std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / config_.hidden_size;
    Vector y = row(checkpoint_.vector(name + ".weight", config_.hidden_size), 0);
    for (size_t i = 0; i < y.size(); ++i)
      y[i] *= x[i] / std::sqrt(mean_square + config_.rms_norm_eps);
    return y;
  }

  Vector rotated(const Vector& x, size_t position) const {
    const int half = config_.head_dim / 2;
    Vector y(x.size());
    for (int i = 0; i < std::ssize(x); ++i) {
      const double angle =
          static_cast<double>(position) * std::pow(config_.rope_theta, -1.0 * (i % half) / half);
      y[i] = x[i] * std::cos(angle) +
             (i % config_.head_dim < half ? -x[i + half] : x[i - half]) * std::sin(angle);
    }
    return y;
  }

  Vector attention(int layer, const std::string& prefix, const Vector& x) {
    const int dim = config_.head_dim;
    const size_t position = keys_[layer].size();
    const Vector queries = rotated(linear(prefix + "q_proj", config_.heads * dim, x), position);
    keys_[layer].push_back(rotated(linear(prefix + "k_proj", config_.kv_heads * dim, x), position));
    values_[layer].push_back(linear(prefix + "v_proj", config_.kv_heads * dim, x));
    Vector out(queries.size());
    for (int head = 0; head < config_.heads; ++head) {
      const int shared = head / (config_.heads / config_.kv_heads) * dim;
      const double* query = &queries[head * dim];
      double total = 0;
      for (size_t past = 0; past <= position; ++past) {
        const double weight =
            std::exp(std::inner_product(query, query + dim, &keys_[layer][past][shared], 0.0) /
                     std::sqrt(dim));
        total += weight;
        for (int i = 0; i < dim; ++i)
          out[head * dim + i] += weight * values_[layer][past][shared + i];
      }
      for (int i = 0; i < dim; ++i) out[head * dim + i] /= total;
    }
    return linear(prefix + "o_proj", config_.hidden_size, out);
  }

  const Checkpoint& checkpoint_;
  ModelConfig config_;
  std::vector<std::vector<Vector>> keys_;
  std::vector<std::vector<Vector>> values_;
};

class Ranks : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Counts, Ranks, testing::Values(1, 2, 3, 4, 9));

TEST_P(Ranks, GiveTheLogitsOfAPlainLlama) {
  const Checkpoint checkpoint = Checkpoint::open("builtin:tiny");
  std::vector<int32_t> tokens(36);
  for (int i = 0; i < 36; ++i) tokens[i] = (i * 211 + 917) % checkpoint.config().vocab_size;
  constexpr int prefill = 30;
  const auto logits = test::engine_logits(checkpoint, GetParam(), tokens, prefill);

  PlainLlama plain(checkpoint);
  for (int length = 1; length <= 36; ++length) {
    const Vector expected = plain.logits_after(tokens[length - 1]);
    if (length < prefill) continue;
    ASSERT_THAT(logits.at(length - prefill),
                testing::Pointwise(testing::FloatNear(1e-3F),
                                   std::vector<float>(expected.begin(), expected.end())));
  }
}

TEST(Sharding, NineHeadsOnFourRanksShareTheirKvHeads) {
  const ModelConfig config{
      .vocab_size = 10, .intermediate_size = 10, .heads = 9, .kv_heads = 3, .head_dim = 8};
  std::vector<std::array<int, 4>> layouts;
  for (int rank = 0; rank < 4; ++rank) {
    const HeadLayout heads = Sharding(config, 4, rank).heads;
    layouts.push_back(
        {heads.first_query_head, heads.query_heads, heads.first_kv_head, heads.kv_heads});
  }
  EXPECT_EQ(layouts, (decltype(layouts){{0, 2, 0, 1}, {2, 2, 0, 2}, {4, 2, 1, 1}, {6, 3, 2, 1}}));
  EXPECT_THAT([&] { Sharding(config, 10, 0); },
              ThrowsMessage<std::runtime_error>(HasSubstr("9 attention heads")));
}

TEST(Fault, ParsesItsSettings) {
  const Fault fault = Fault::parse("wrong_size: rank=0, request=57,call=4", 2);
  EXPECT_EQ(fault.kind, Fault::Kind::wrong_size);
  EXPECT_EQ(std::tuple(fault.rank, fault.request, fault.call), std::tuple(0, 57, 4));
  EXPECT_EQ(Fault::parse("slow_rank:delay=250us", 2).delay, std::chrono::microseconds(250));
  EXPECT_EQ(Fault::parse("leak_memory:bytes=3KiB", 2).bytes, 3072);
  EXPECT_EQ(Fault::parse("stuck_rank:in=socket", 2).in, Fault::Wait::socket);
  EXPECT_EQ(Fault::parse("crash", 1).rank, 0);
  EXPECT_EQ(Fault::parse("read_stdin", 2).rank, std::nullopt);
}

TEST(Fault, SaysWhatIsWrongWithASpec) {
  for (const auto& mistake : {std::pair{"melt", "one of skip_call"},
                              {"wrong_op:rank=2", "rank must be a whole number from 0 to 1"},
                              {"wrong_op:request=1.5", "request must be a whole number"},
                              {"wrong_root:call=1", "wrong_root takes rank, request"},
                              {"slow_rank:delay=20", "delay must be a whole number of us, ms or s"},
                              {"leak_memory:bytes=1025MiB", "up to 1024MiB"},
                              {"stuck_rank:in=mud", "in must be one of sleep"},
                              {"wrong_op:node=1", "unknown setting 'node'"}}) {
    EXPECT_THAT([&] { Fault::parse(mistake.first, 2); },
                ThrowsMessage<std::runtime_error>(HasSubstr(mistake.second)));
  }
  EXPECT_THAT([] { Fault::parse("wrong_op", 1); },
              ThrowsMessage<std::runtime_error>(HasSubstr("raise tp")));
}

}  // namespace
}  // namespace llmbench::engine
