#include <cmath>
#include <numbers>
#include <numeric>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/model/host_memory.h"
#include "engine/model/sharding.h"
#include "engine/runtime/faults/fault.h"
#include "tests/engine/thread_ranks.h"
#include "tests/support/files.h"

namespace llmbench::engine {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Vector = std::vector<double>;

// Models as the textbook has them: one token at a time, in doubles, with no shards and no pages.
class PlainModel {
 public:
  explicit PlainModel(const Checkpoint& checkpoint)
      : config_(checkpoint.config()), keys_(config_.layers), values_(config_.layers) {
    for (const TensorSpec& spec : ModelLayout(config_).tensors()) {
      const StoredTensor tensor = checkpoint.tensor(spec);
      std::vector<float> row(tensor.cols);
      for (int index = 0; index < tensor.rows; ++index) {
        tensor.read(index, 0, row);
        tensors_[spec.name].emplace_back(row.begin(), row.end());
      }
    }
  }

  Vector llama(int token) {
    Vector x = tensors_.at("model.embed_tokens.weight")[token];
    for (int layer = 0; layer < config_.layers; ++layer) {
      const std::string at = "model.layers." + std::to_string(layer) + ".";
      Vector hidden = norm(at + "input_layernorm", x);
      const Vector attended =
          attend(layer, rotated(linear(at + "self_attn.q_proj", hidden)),
                 rotated(linear(at + "self_attn.k_proj", hidden)),
                 linear(at + "self_attn.v_proj", hidden), Vector(config_.heads));
      add(x, linear(at + "self_attn.o_proj", attended));
      hidden = norm(at + "post_attention_layernorm", x);
      Vector gated = linear(at + "mlp.gate_proj", hidden);
      const Vector up = linear(at + "mlp.up_proj", hidden);
      for (size_t i = 0; i < up.size(); ++i) gated[i] *= up[i] / (1 + std::exp(-gated[i]));
      add(x, linear(at + "mlp.down_proj", gated));
    }
    ++position_;
    return linear("lm_head", norm("model.norm", x));
  }

  // Of six heads.
  Vector bloom(int token) {
    const Vector slopes{1. / 4, 1. / 16, 1. / 64, 1. / 256, 1. / 2, 1. / 8};
    Vector x = layer_norm("transformer.word_embeddings_layernorm",
                          tensors_.at("transformer.word_embeddings.weight")[token]);
    for (int layer = 0; layer < config_.layers; ++layer) {
      const std::string at = "transformer.h." + std::to_string(layer) + ".";
      const Vector fused =
          linear(at + "self_attention.query_key_value", layer_norm(at + "input_layernorm", x));
      Vector qkv[3];
      for (size_t i = 0; i < fused.size(); ++i) qkv[i / config_.head_dim % 3].push_back(fused[i]);
      add(x, linear(at + "self_attention.dense", attend(layer, qkv[0], qkv[1], qkv[2], slopes)));
      Vector wide =
          linear(at + "mlp.dense_h_to_4h", layer_norm(at + "post_attention_layernorm", x));
      for (double& y : wide) {
        y *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (y + 0.044715 * y * y * y))) / 2;
      }
      add(x, linear(at + "mlp.dense_4h_to_h", wide));
    }
    ++position_;
    return linear("transformer.word_embeddings", layer_norm("transformer.ln_f", x));
  }

 private:
  static void add(Vector& x, const Vector& delta) {
    std::ranges::transform(x, delta, x.begin(), std::plus());
  }

  Vector with_bias(const std::string& name, Vector x) const {
    if (tensors_.contains(name + ".bias")) add(x, tensors_.at(name + ".bias")[0]);
    return x;
  }

  Vector linear(const std::string& name, const Vector& x) const {
    Vector y;
    for (const Vector& row : tensors_.at(name + ".weight"))
      y.push_back(std::inner_product(x.begin(), x.end(), row.begin(), 0.0));
    return with_bias(name, y);
  }

  Vector norm(const std::string& name, const Vector& x) const {
    const double mean_square =
        std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / config_.hidden_size;
    Vector y = tensors_.at(name + ".weight")[0];
    for (size_t i = 0; i < y.size(); ++i)
      y[i] *= x[i] / std::sqrt(mean_square + config_.norm_epsilon);
    return y;
  }

  Vector layer_norm(const std::string& name, Vector x) const {
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / config_.hidden_size;
    for (double& value : x) value -= mean;
    return with_bias(name, norm(name, x));
  }

  Vector rotated(const Vector& x) const {
    const int half = config_.head_dim / 2;
    Vector y(x.size());
    for (int i = 0; i < std::ssize(x); ++i) {
      const double angle = position_ * std::pow(10'000, -1.0 * (i % half) / half);
      y[i] = x[i] * std::cos(angle) +
             (i % config_.head_dim < half ? -x[i + half] : x[i - half]) * std::sin(angle);
    }
    return y;
  }

  Vector attend(int layer, const Vector& queries, const Vector& keys, const Vector& values,
                const Vector& slopes) {
    const int dim = config_.head_dim;
    keys_[layer].push_back(keys);
    values_[layer].push_back(values);
    Vector out(queries.size());
    for (int head = 0; head < config_.heads; ++head) {
      const int shared = head / (config_.heads / config_.kv_heads) * dim;
      const double* query = &queries[head * dim];
      double total = 0;
      for (int past = 0; past <= position_; ++past) {
        const double score =
            std::inner_product(query, query + dim, &keys_[layer][past][shared], 0.0);
        const double weight = std::exp(score / std::sqrt(dim) + slopes[head] * past);
        total += weight;
        for (int i = 0; i < dim; ++i)
          out[head * dim + i] += weight * values_[layer][past][shared + i];
      }
      for (int i = 0; i < dim; ++i) out[head * dim + i] /= total;
    }
    return out;
  }

  ModelConfig config_;
  std::map<std::string, std::vector<Vector>> tensors_;  // by rows
  std::vector<std::vector<Vector>> keys_;
  std::vector<std::vector<Vector>> values_;
  int position_ = 0;
};

void expect_plain_logits(const Checkpoint& checkpoint, Vector (PlainModel::*step)(int),
                         std::initializer_list<int> rank_counts) {
  constexpr int prefill = 30;
  PlainModel plain(checkpoint);
  std::vector<int32_t> tokens;
  std::vector<std::vector<float>> expected;
  for (int i = 0; i < 36; ++i) {
    tokens.push_back((i * 211 + 917) % checkpoint.config().vocab_size);
    const Vector logits = (plain.*step)(tokens.back());
    if (i + 1 >= prefill) expected.emplace_back(logits.begin(), logits.end());
  }
  for (const int ranks : rank_counts) {
    const auto actual = test::engine_logits(checkpoint, ranks, tokens, prefill);
    for (size_t row = 0; row < expected.size(); ++row) {
      ASSERT_THAT(actual.at(row), testing::Pointwise(testing::FloatNear(1e-3F), expected[row]))
          << ranks << " ranks";
    }
  }
}

Checkpoint with_random_weights(const char* config) {
  const test::TempDir folder;
  return Checkpoint::open("random:" + folder.write("config.json", config).string());
}

TEST(Decoder, GivesTheLogitsOfAPlainLlama) {
  expect_plain_logits(Checkpoint::open("builtin:tiny"), &PlainModel::llama, {1, 2, 3, 4, 9});
}

TEST(Decoder, GivesTheLogitsOfAPlainBloom) {
  const Checkpoint bloom = with_random_weights(R"({"model_type": "bloom", "vocab_size": 101,
      "hidden_size": 42, "n_layer": 2, "n_head": 6, "dtype": "float16"})");
  expect_plain_logits(bloom, &PlainModel::bloom, {1, 2, 4, 6});
}

TEST(Decoder, RunsOnMoreRanksThanItHasTokensOrMlpUnits) {
  const Checkpoint narrow = with_random_weights(R"({"model_type": "llama", "vocab_size": 3,
      "hidden_size": 20, "intermediate_size": 2, "num_hidden_layers": 2, "num_attention_heads": 5,
      "num_key_value_heads": 1, "attention_bias": true, "mlp_bias": true, "dtype": "float32"})");
  expect_plain_logits(narrow, &PlainModel::llama, {1, 3, 5});
}

TEST(Decoder, KeepsRandomLogitsInRangeThroughManyLayers) {
  const Checkpoint deep = with_random_weights(R"({"model_type": "qwen2", "vocab_size": 1000,
      "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 126,
      "num_attention_heads": 4, "tie_word_embeddings": true})");
  const std::vector<float> logits = test::engine_logits(deep, 1, {5, 6, 7}, 3).at(0);
  const double squares = std::inner_product(logits.begin(), logits.end(), logits.begin(), 0.0);
  EXPECT_NEAR(std::sqrt(squares / 1000), 2, 0.5);
}

TEST(HostMemory, IsTheLeastThatTheMachineAndItsCgroupsLeave) {
  const test::TempDir root;
  const auto available = [&] { return AvailableMemory::measure(root.path()).bytes; };
  EXPECT_EQ(available(), SIZE_MAX);
  root.write("proc/meminfo", "MemTotal:   9000 kB\nMemAvailable:   8000 kB\n");
  root.write("proc/self/cgroup", "4:memory:/docker/unmounted\n0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(available(), 8000U << 10);
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 300\nfile 4000\nshmem 20\n");
  EXPECT_EQ(available(), 4680U);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 500\n");
  EXPECT_EQ(available(), 3500U);
}

TEST(HostMemory, MustHoldTheWeightsOfAllLocalRanks) {
  const ModelConfig config = Checkpoint::open("builtin:7b").config();
  const AvailableMemory available{size_t{8} << 30, "MemAvailable"};
  EXPECT_NO_THROW(require_host_memory(config, 4, 2, 0, available));
  EXPECT_THAT([&] { require_host_memory(config, 4, 2, 256, available); },
              ThrowsMessage<std::runtime_error>(HasSubstr("2.0 GiB is for resident_kv_blocks")));
  EXPECT_THAT([&] { require_host_memory(config, 4, 4, 0, available); },
              ThrowsMessage<std::runtime_error>(
                  AllOf(HasSubstr("need 12.6 GiB (13476298752 bytes)"), HasSubstr("8.0 GiB"))));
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
