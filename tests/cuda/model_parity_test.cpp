// Whole models of each family, with random weights.

#include <future>

#include "tests/cuda/generation.h"
#include "tests/cuda/parity.h"
#include "tests/support/files.h"

namespace llmbench::test {
namespace {

using namespace engine;

constexpr int generated_tokens = 3;
// A tied embedding is faint beside what the layers add to it, so their roundings count for more.
constexpr float leeway = 1.5F;

class ModelParity : public ParityTest {
 protected:
  void check_config(const std::string& config) {
    const TempDir folder;
    const Checkpoint model =
        Checkpoint::open("random:" + folder.write("config.json", config).string());
    // Ranks are threads here, and NVIDIA's NCCL does not let them share a GPU.
    for (int ranks = 1; ranks <= (target().is_emulated ? 3 : 1); ++ranks)
      check_logits(model, ranks);
  }

 private:
  void check_logits(const Checkpoint& model, int ranks);
};
INSTANTIATE_TEST_SUITE_P(Cuda, ModelParity, both_dtypes, dtype_in_name);

void ModelParity::check_logits(const Checkpoint& model, int ranks) {
  SCOPED_TRACE(testing::Message() << ranks << " ranks");
  const ncclUniqueId id = make_unique_id(gpu());
  std::vector<std::future<void>> followers;
  for (int rank = 1; rank < ranks; ++rank) {
    followers.push_back(std::async(std::launch::async, [&, rank, dtype = GetParam()] {
      const auto own = open_gpu(dtype, rank);
      Runner(model, *own, join_group(*own, id, ranks, rank), small_limits(model)).follow();
    }));
  }
  Runner leader(model, gpu(), join_group(gpu(), id, ranks, 0), small_limits(model));
  std::vector<Sequence> sequences = some_requests(model);
  std::vector<std::vector<Floats>> got(sequences.size());
  int computed = 0;
  generate(model, sequences, generated_tokens, [&](const StepPlan& plan) {
    computed += plan.header.tokens;
    std::vector<int32_t> tokens;
    for (const Floats& row : read(gpu(), leader.lead(plan))) {
      got[plan.sampled[tokens.size()] - sequences.data()].push_back(row);
      tokens.push_back(below(model.config().vocab_size));
    }
    return tokens;
  });
  leader.dismiss_followers();
  for (std::future<void>& follower : followers) follower.get();

  int inputs = 0;
  for (const Sequence& sequence : sequences) inputs += sequence.cached;
  EXPECT_EQ(computed, inputs - kv_block_tokens) << "no block came from the prefix cache";

  const auto wanted = reference_logits(model, sequences);
  for (size_t sequence = 0; sequence < got.size(); ++sequence) {
    ASSERT_EQ(got[sequence].size(), generated_tokens);
    for (int step = 0; step < generated_tokens; ++step) {
      const Floats& row = wanted[sequence][step];
      expect_close(got[sequence][step], row, 0, leeway * logit_tolerance(row, type()));
    }
  }
}

TEST_P(ModelParity, Llama2) {
  check_config(R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
      "torch_dtype": "float16", "num_hidden_layers": 2, "hidden_size": 48, "intermediate_size": 130,
      "num_attention_heads": 3, "vocab_size": 521, "max_position_embeddings": 128})");
}

TEST_P(ModelParity, Llama3) {
  check_config(R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
      "torch_dtype": "bfloat16", "num_hidden_layers": 2, "hidden_size": 48, "intermediate_size": 160,
      "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "vocab_size": 521,
      "max_position_embeddings": 128, "tie_word_embeddings": true, "rope_theta": 5e5,
      "rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
                       "high_freq_factor": 4, "original_max_position_embeddings": 64}})");
}

TEST_P(ModelParity, Yi) {
  check_config(R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
      "torch_dtype": "bfloat16", "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 100,
      "num_attention_heads": 8, "num_key_value_heads": 1, "vocab_size": 521,
      "max_position_embeddings": 128, "rope_theta": 5e6})");
}

TEST_P(ModelParity, Qwen2) {
  check_config(R"({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"],
      "torch_dtype": "float32", "num_hidden_layers": 2, "hidden_size": 56, "intermediate_size": 150,
      "num_attention_heads": 7, "num_key_value_heads": 1, "vocab_size": 521,
      "max_position_embeddings": 128, "tie_word_embeddings": true, "rope_theta": 1e6})");
}

TEST_P(ModelParity, Bloom) {
  check_config(R"({"model_type": "bloom", "architectures": ["BloomForCausalLM"],
      "torch_dtype": "float16", "n_layer": 2, "hidden_size": 50, "n_head": 5, "vocab_size": 521})");
}

}  // namespace
}  // namespace llmbench::test
