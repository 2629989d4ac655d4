#include "engine/model/checkpoint/checkpoint.h"

#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <stdexcept>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "engine/model/checkpoint/builtin.h"
#include "engine/model/checkpoint/random_weights.h"
#include "engine/text/chat_format.h"
#include "engine/text/common_words.h"
#include "tests/support/files.h"

namespace llmbench::engine {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FloatEq;
using testing::HasSubstr;
using testing::IsEmpty;

template <typename T>
std::string raw_bytes(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string& header, const std::string& data) {
  return raw_bytes<uint64_t>({header.size()}) + header + data;
}

std::string entry(const char* name, const char* dtype, const char* shape, const char* offsets) {
  return fmt::format(R"("{}": {{"dtype": "{}", "shape": [{}], "data_offsets": [{}]}})", name, dtype,
                     shape, offsets);
}

std::string one_tensor(const char* dtype, const char* shape, const char* offsets,
                       const std::string& data) {
  return safetensors("{" + entry("w", dtype, shape, offsets) + "}", data);
}

std::vector<float> row_of(const StoredTensor& tensor, int64_t row) {
  std::vector<float> values(tensor.cols);
  tensor.read(row, 0, values);
  return values;
}

std::string error_of(const std::function<void()>& action) try {
  action();
  return "no error";
} catch (const std::runtime_error& error) {
  return error.what();
}

auto sizes_of(const ModelConfig& c) {
  return std::array{c.vocab_size, c.hidden_size, c.intermediate_size, c.layers,
                    c.heads,      c.kv_heads,    c.head_dim,          c.max_positions};
}

constexpr const char* llama_keys = R"("model_type": "llama", "vocab_size": 100, "hidden_size": 32,
    "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4)";
constexpr const char* bloom_keys =
    R"("model_type": "bloom", "vocab_size": 100, "n_embed": 36, "n_layer": 2, "n_head": 6)";

class Folder : public testing::Test {
 protected:
  Folder() {
    configure(R"("use_cache": true)");
    store(tensors());
  }

  // A later key overrides an earlier one.
  void configure(const std::string& overrides, const char* keys = llama_keys) const {
    dir.write("config.json", fmt::format("{{{}, {}}}", keys, overrides));
  }

  ModelConfig config() const { return read_model_config(ModelFiles(dir.path())); }
  std::vector<TensorSpec> tensors() const { return ModelLayout(config()).tensors(); }

  void store(const std::vector<TensorSpec>& specs) const {
    dir.write("model.safetensors", random_safetensors(specs));
  }

  void shard(const std::string& weight_map) const {
    std::filesystem::remove(dir / "model.safetensors");
    dir.write("model.safetensors.index.json", R"({"weight_map": {)" + weight_map + "}}");
    dir.write("a.safetensors", one_tensor("F32", "1", "0, 4", raw_bytes({1.F})));
    dir.write("b.safetensors", safetensors("{" + entry("v", "BF16", "1", "0, 2") + "}",
                                           raw_bytes<uint16_t>({0x4000})));
  }

  StoredTensor stored(const char* name) const {
    return open_tensor(read_safetensors(ModelFiles(dir.path())).at(name));
  }

  // A vector whose bytes are not aligned.
  template <typename T>
  StoredTensor vector_of(const char* dtype, const std::vector<T>& values) const {
    const size_t size = values.size() * sizeof(T);
    const std::string tensor = entry("w", dtype, std::to_string(values.size()).c_str(),
                                     fmt::format("0, {}", size).c_str());
    dir.write("model.safetensors",
              safetensors(fmt::format("{:101}", "{" + tensor + "}"),
                          {reinterpret_cast<const char*>(values.data()), size}));
    return stored("w");
  }

  Checkpoint open() const { return Checkpoint::open(dir.path()); }
  Checkpoint open_random() const { return Checkpoint::open("random:" + dir.path().string()); }

  std::string open_error() const {
    return error_of([&] { open(); });
  }

  test::TempDir dir;
};

TEST_F(Folder, FillsInLlamaDefaults) {
  const ModelConfig llama = open().config();
  EXPECT_THAT(sizes_of(llama), ElementsAre(100, 32, 48, 2, 4, 4, 8, 2048));
  EXPECT_EQ(llama.norm_epsilon, 1e-6F);
  EXPECT_THAT(llama.rope_frequencies, ElementsAre(1, 0.1F, 0.01F, 0.001F));
  EXPECT_THAT(llama.eos_tokens, IsEmpty());
  EXPECT_EQ(tensors().size(), 2 * 9 + 3U);
}

TEST_F(Folder, ReadsOptionalSettings) {
  configure(R"("num_key_value_heads": 2, "head_dim": 4, "max_position_embeddings": 64,
      "rms_norm_eps": 1e-5, "tie_word_embeddings": true, "eos_token_id": 7, "rope_scaling": null,
      "rope_parameters": {"rope_type": "default", "rope_theta": 400}, "torch_dtype": "float16",
      "attention_bias": true, "mlp_bias": true)");
  dir.write("generation_config.json", R"({"eos_token_id": [9, 7]})");
  const ModelConfig llama = config();
  EXPECT_THAT(sizes_of(llama), ElementsAre(100, 32, 48, 2, 4, 2, 4, 64));
  EXPECT_EQ(llama.norm_epsilon, 1e-5F);
  EXPECT_THAT(llama.rope_frequencies, ElementsAre(1, 0.05F));
  EXPECT_THAT(llama.eos_tokens, ElementsAre(7, 9));
  EXPECT_EQ(llama.weight_type, WeightType::f16);
  EXPECT_EQ(tensors().size(), 2 * (9 + 7) + 2U);
}

TEST_F(Folder, ScalesRopeUnderEitherName) {
  configure(R"("rope_theta": 1e4, "rope_scaling": {"type": "linear", "factor": 4})");
  EXPECT_THAT(config().rope_frequencies, ElementsAre(0.25F, 0.025F, 0.0025F, 0.00025F));
  // In 200 positions the waves turn 31.8, 3.18, 0.318 and 0.0318 times.
  configure(R"("rope_parameters": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
      "high_freq_factor": 4, "original_max_position_embeddings": 200})");
  EXPECT_THAT(config().rope_frequencies,
              ElementsAre(1, FloatEq(0.07617372F), FloatEq(0.00125F), FloatEq(0.000125F)));
}

TEST_F(Folder, AcceptsAQwenWhoseWindowIsNotInUse) {
  for (const char* window :
       {R"("sliding_window": 64, "use_sliding_window": false, "max_window_layers": 0)",
        R"("sliding_window": 64, "use_sliding_window": true, "max_window_layers": 2)",
        R"("sliding_window": 32768, "use_sliding_window": true, "max_window_layers": 0)",
        R"("sliding_window": null, "use_sliding_window": true, "max_window_layers": 0)",
        R"("use_sliding_window": true, "layer_types": ["full_attention", "full_attention"])"}) {
    configure(fmt::format(R"("model_type": "qwen2", "use_mrope": false, {})", window));
    EXPECT_EQ(tensors().size(), 2 * (9 + 3) + 3U) << window;
  }
}

TEST_F(Folder, ReadsBloomUnderEitherSetOfKeys) {
  configure(R"("architectures": ["BloomModel"], "n_inner": null)", bloom_keys);
  const ModelConfig bloom = config();
  EXPECT_THAT(sizes_of(bloom), ElementsAre(100, 36, 144, 2, 6, 6, 6, 2048));
  EXPECT_TRUE(bloom.tied_embeddings);
  EXPECT_THAT(bloom.rope_frequencies, IsEmpty());
  EXPECT_THAT(bloom.alibi_slopes, ElementsAre(0x1p-2, 0x1p-4, 0x1p-6, 0x1p-8, 0x1p-1, 0x1p-3));
  configure(R"("n_embed": null, "hidden_size": 24, "n_head": null, "num_attention_heads": 8,
      "seq_length": 4096)",
            bloom_keys);
  EXPECT_THAT(sizes_of(config()), ElementsAre(100, 24, 96, 2, 8, 8, 3, 4096));
}

TEST_F(Folder, NamesUnsupportedAndInvalidSettings) {
  const std::map<std::string, std::string> causes = {
      {R"("architectures": ["LlamaForSequenceClassification"])", "LlamaForSequenceClassification"},
      {R"("model_type": "mistral", "architectures": ["MistralForCausalLM"])",
       "'mistral' (MistralForCausalLM) is not supported, only llama, qwen2, bloom"},
      {R"("hidden_act": "gelu")", "hidden_act gelu"},
      {R"("rope_scaling": {"type": "dynamic", "factor": 2})", "RoPE scaling dynamic"},
      {R"("rope_parameters": {"rope_type": "yarn"})", "RoPE scaling yarn"},
      {R"("rope_scaling": {"type": "linear"})", "rope_scaling: factor is missing"},
      {R"("rope_scaling": {"type": "llama3", "factor": 8, "low_freq_factor": 4,
           "high_freq_factor": 4})",
       "high_freq_factor must be above"},
      {R"("rope_scaling": {"type": "default", "mrope_section": [1, 1, 2]})", "mrope_section"},
      {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
      {R"("is_causal": false)", "is_causal"},
      {R"("sliding_window": 64)", "sliding_window 64"},
      {R"("model_type": "qwen2", "use_sliding_window": true, "max_window_layers": 1)",
       "sliding_window 4096"},
      {R"("model_type": "qwen2", "layer_types": ["sliding_attention"], "sliding_window": 8)",
       "sliding_window 8"},
      {R"("model_type": "qwen2", "layer_types": ["linear_attention"])", "linear_attention"},
      {R"("model_type": "bloom", "apply_residual_connection_post_layernorm": true)",
       "apply_residual_connection_post_layernorm"},
      {R"("model_type": "bloom", "slow_but_exact": true, "pretraining_tp": 4)", "slow_but_exact"},
      {R"("model_type": "bloom", "n_embed": 30)", "must divide hidden_size"},
      {R"("quantization_config": {"quant_method": "awq"})", "quantisation awq"},
      {R"("dtype": "float64")", "dtype float64"},
      {R"("vocab_size": null)", "vocab_size is missing"},
      {R"("hidden_size": 4294967328)", "hidden_size must be"},
      {R"("num_attention_heads": 0)", "num_attention_heads must be"},
      {R"("num_attention_heads": 5)", "must divide hidden_size"},
      {R"("num_hidden_layers": "2")", "num_hidden_layers must be"},
      {R"("num_key_value_heads": 3)", "num_key_value_heads must divide"},
      {R"("head_dim": 7)", "head_dim must be even"},
      {R"("rms_norm_eps": -1)", "rms_norm_eps must be"},
      {R"("eos_token_id": [100])", "eos_token_id must be"},
      {R"("eos_token_id": 100)", "(vocab_size is "},
      {"oops", "damaged"},
  };
  for (const auto& [setting, cause] : causes) {
    configure(setting);
    EXPECT_THAT(open_error(), AllOf(HasSubstr("config.json: "), HasSubstr(cause)));
  }
}

TEST_F(Folder, NamesMissingFilesAndOtherFormats) {
  EXPECT_THAT(error_of([&] { open().load_tokenizer(); }), HasSubstr("tokenizer.json is missing"));
  std::filesystem::remove(dir / "model.safetensors");
  EXPECT_THAT(open_error(), HasSubstr("neither model.safetensors nor"));
  std::filesystem::remove(dir / "config.json");
  EXPECT_THAT(open_error(), HasSubstr("config.json is missing"));
  const auto pickle = dir.write("pytorch_model.bin", "");
  EXPECT_THAT(open_error(), HasSubstr("in PyTorch's pickle format (pytorch_model.bin)"));
  std::filesystem::rename(pickle, dir / "q4.gguf");
  EXPECT_THAT(open_error(), HasSubstr("in GGUF (q4.gguf)"));
  EXPECT_THAT(error_of([&] { Checkpoint::open(dir / "typo"); }), HasSubstr("is not a folder"));
}

TEST_F(Folder, NamesATensorThatIsNotAsExpected) {
  std::vector<TensorSpec> specs = tensors();
  specs.back().shape = {32, 100};
  store(specs);
  EXPECT_THAT(open_error(), HasSubstr("lm_head.weight has shape [32, 100], expected [100, 32]"));
  specs.pop_back();
  store(specs);
  EXPECT_THAT(open_error(), HasSubstr("tensor lm_head.weight is missing"));
  std::string file = random_safetensors(tensors());
  dir.write("model.safetensors", file.replace(file.rfind("\"BF16\""), 6, " \"I16\""));
  EXPECT_THAT(open_error(), HasSubstr("tensor lm_head.weight is I16"));
}

TEST_F(Folder, RefusesToLeaveOutATensorThatWouldChangeTheAnswers) {
  const auto error_with = [&](const char* name) {
    std::vector<TensorSpec> specs = tensors();
    specs.push_back({name, {4}});
    store(specs);
    return open_error();
  };
  for (const char* name : {"model.layers.1.self_attn.q_proj.bias", "model.norm.bias",
                           "model.layers.0.self_attn.k_norm.weight", "lm_head.bias"}) {
    EXPECT_THAT(error_with(name), HasSubstr(fmt::format("tensor {} has no place", name)));
  }
  for (const char* name : {"model.layers.1.self_attn.rotary_emb.inv_freq", "score.weight",
                           "model.layers.10.input_layernorm.weight"}) {
    EXPECT_EQ(error_with(name), "no error");
  }
}

TEST_F(Folder, FindsTensorsWithOrWithoutTheirBase) {
  configure(R"("use_cache": true)", bloom_keys);
  std::vector<TensorSpec> specs = tensors();
  const TensorSpec last = specs.back();
  ASSERT_EQ(last.name, "transformer.ln_f.bias");
  store(specs);
  const std::vector<float> expected = row_of(open().tensor(last), 0);
  for (TensorSpec& spec : specs) spec.name.erase(0, spec.name.find('.') + 1);
  store(specs);
  EXPECT_EQ(row_of(open().tensor(last), 0), expected);
}

TEST_F(Folder, TiesEmbeddingsUnlessTwoTablesDiffer) {
  std::vector<TensorSpec> specs = tensors();
  const TensorSpec embedding = specs.front();
  configure(R"("tie_word_embeddings": true)");
  EXPECT_FALSE(open().config().tied_embeddings);

  std::string file = random_safetensors(specs);
  constexpr size_t table_bytes = 100 * 32 * 2;
  const std::string table = file.substr(file.find("]}}") + 3, table_bytes);
  dir.write("model.safetensors", file.replace(file.size() - table_bytes, table_bytes, table));
  EXPECT_TRUE(open().config().tied_embeddings);

  specs.erase(specs.begin());
  store(specs);
  EXPECT_EQ(row_of(open().tensor(embedding), 99), row_of(stored("lm_head.weight"), 99));
}

TEST_F(Folder, TakesTheTypeOfWeightsFromTheTensors) {
  configure(R"("dtype": "float32")");
  EXPECT_EQ(open().config().weight_type, WeightType::bf16);
  EXPECT_EQ(open_random().config().weight_type, WeightType::f32);
}

TEST_F(Folder, NamesDamageToSafetensors) {
  const std::map<std::string, std::string> causes = {
      {"", "too short"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {raw_bytes({UINT64_MAX}) + "{}", "header is longer"},
      {safetensors("[]", ""), "damaged"},
      {safetensors(R"({"w": {}})", ""), "tensor w: damaged"},
      {one_tensor("Q4", "1", "0, 1", "x"), "dtype Q4"},
      {one_tensor("F32", "-1", "0, 4", "xxxx"), "shape must be"},
      {one_tensor("F32", "4294967296, 4294967296", "0, 0", ""), "too large"},
      {one_tensor("F32", "2", "0, 4", "xxxx"), "must span"},
      {one_tensor("F32", "1", "4, 0", "xxxx"), "must span"},
      {one_tensor("F32", "1", "4", "xxxx"), "must span"},
      {one_tensor("F32", "1", "0, 4", "xxx"), "truncated"},
      {one_tensor("F32", "1", "0, 4", "xxxxx"), "belong to no tensor"},
      {safetensors("{" + entry("v", "U8", "2", "0, 2") + "," + entry("w", "U8", "2", "1, 3") + "}",
                   "xxx"),
       "tensor w overlaps tensor v"},
  };
  for (const auto& [file, cause] : causes) {
    dir.write("model.safetensors", file);
    EXPECT_THAT(open_error(), AllOf(HasSubstr("model.safetensors: "), HasSubstr(cause)));
  }
}

TEST_F(Folder, ReadsShards) {
  shard(R"("w": "a.safetensors", "v": "b.safetensors")");
  EXPECT_THAT(row_of(stored("w"), 0), ElementsAre(1));
  EXPECT_THAT(row_of(stored("v"), 0), ElementsAre(2));
}

TEST_F(Folder, NamesDamageToTheIndex) {
  const std::map<std::string, std::string> causes = {
      {"", "weight_map is empty"},
      {R"("w": "b.safetensors")", "b.safetensors: tensor w is missing"},
      {R"("w": "c.safetensors")", "c.safetensors is missing, and with it tensor w"},
      {R"("w": "../a.safetensors")", "not a plain"},
      {R"("w": 1)", "tensor w: shard 'number'"},
  };
  for (const auto& [weight_map, cause] : causes) {
    shard(weight_map);
    EXPECT_THAT(open_error(), HasSubstr(cause));
  }
}

TEST_F(Folder, FindsTheChatTemplate) {
  EXPECT_EQ(open().chat_template(), std::nullopt);
  dir.write("tokenizer_config.json", R"({"chat_template": "plain"})");
  EXPECT_EQ(open().chat_template(), "plain");
  dir.write("tokenizer_config.json", R"({"chat_template": [{"name": "tools", "template": "other"},
      {"name": "default", "template": "named"}]})");
  EXPECT_EQ(open().chat_template(), "named");
  dir.write("chat_template.jinja", "file");
  EXPECT_EQ(open().chat_template(), "file");
  dir.write("chat_template.jinja", "\uFEFFmarked");
  EXPECT_EQ(open().chat_template(), "marked");
}

TEST_F(Folder, NamesTextThatIsSomethingElse) {
  dir.write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(error_of([&] { open().load_tokenizer(); }), HasSubstr("git lfs pull"));
  dir.write("config.json", "\xFF\xFE{");
  EXPECT_THAT(error_of([&] { open(); }), HasSubstr("save it as UTF-8"));
}

TEST_F(Folder, RefusesATokenizerLargerThanTheModel) {
  dir.write("tokenizer.json",
            generate_builtin_model("builtin:tiny").files.read("tokenizer.json").bytes);
  EXPECT_THAT(error_of([&] { open().load_tokenizer(); }), HasSubstr("vocab_size 100"));
}

TEST_F(Folder, WidensValuesExactly) {
  EXPECT_THAT(row_of(vector_of<uint16_t>("F16", {0x3C0C, 0xC000, 0x0001, 0x7BFF}), 0),
              ElementsAre(0x1.03p0F, -2, 0x1p-24F, 65504));
  EXPECT_THAT(row_of(vector_of<float>("F32", {0x1.000002p0F}), 0), ElementsAre(0x1.000002p0F));
  // Longer than one read.
  std::vector<uint16_t> bits(30'001);
  std::iota(bits.begin(), bits.end(), 0);
  std::vector<float> values(bits.size() - 1);
  vector_of("BF16", bits).read(0, 1, values);
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(std::bit_cast<uint32_t>(values[i]), (i + 1) << 16);
  }
}

TEST_F(Folder, NamesDamageThatShowsOnReading) {
  EXPECT_THAT(error_of([&] { row_of(vector_of<uint16_t>("F16", {0, 0xFC00}), 0); }),
              HasSubstr("tensor w holds a NaN or an infinity"));
  const StoredTensor tensor = vector_of<float>("F32", {1, 2});
  std::filesystem::resize_file(dir / "model.safetensors", 8 + 101 + 4);
  EXPECT_THAT(error_of([&] { row_of(tensor, 0); }), HasSubstr("tensor w was cut short"));
}

TEST_F(Folder, RefusesToReadOutsideARow) {
  const StoredTensor tensor = vector_of<float>("F32", {1, 2});
  std::vector<float> out(2);
  EXPECT_THROW(tensor.read(0, 1, out), std::out_of_range);
  EXPECT_THROW(tensor.read(0, -1, out), std::out_of_range);
  EXPECT_THROW(tensor.read(1, 0, out), std::out_of_range);
}

TEST_F(Folder, GivesRandomWeightsATokenizerOfAnySize) {
  EXPECT_THAT(error_of([&] { open_random().load_tokenizer(); }), HasSubstr("from 248 to"));
  for (const int size : {248, 300, 5000}) {
    configure(fmt::format(R"("vocab_size": {})", size));
    const Tokenizer tokenizer = open_random().load_tokenizer();
    EXPECT_EQ(tokenizer.size(), size);
    std::string text;
    for (const TokenId token : tokenizer.encode(" the \U0010FFFF", false)) {
      text += tokenizer.bytes(token);
    }
    EXPECT_EQ(text, " the \U0010FFFF");
  }
}

TEST_F(Folder, GivesRandomWeightsTheTokenizerAndTemplateBesideTheirConfig) {
  configure(R"("vocab_size": 5000)");
  std::filesystem::rename(dir / "config.json", dir / "70b.json");
  const Checkpoint model = Checkpoint::open("random:" + (dir / "70b.json").string());
  dir.write("chat_template.jinja", "own");
  EXPECT_THAT(*model.chat_template(), HasSubstr("<|im_start|>"));
  dir.write("tokenizer.json",
            generate_builtin_model("builtin:tiny").files.read("tokenizer.json").bytes);
  EXPECT_EQ(model.chat_template(), "own");
  EXPECT_EQ(model.load_tokenizer().size(), Checkpoint::open("builtin:tiny").config().vocab_size);
}

TEST(RandomWeights, FitBothSixteenBitTypesAndDifferByName) {
  const TensorSpec spec{"a", {1 << 20}, TensorSpec::Role::linear};
  const std::vector<float> values = row_of(random_tensor(spec, WeightType::f16), 0);
  EXPECT_TRUE(std::ranges::all_of(values, [](float value) {
    return from_bf16(to_bf16(value)) == value && std::fmod(value, 0x1p-24F) == 0;
  }));
  EXPECT_TRUE(values == row_of(random_tensor(spec, WeightType::bf16), 0));
  EXPECT_FALSE(values == row_of(random_tensor({"b", spec.shape, spec.role}, WeightType::f16), 0));
}

TEST(TinyModel, HasTheSameWeightsEverywhere) {
  const ModelFile weights = generate_builtin_model("builtin:tiny").files.read("model.safetensors");
  uint64_t fnv1a = 0xCBF29CE484222325;
  for (const char byte : weights.bytes)
    fnv1a = (fnv1a ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  EXPECT_EQ(fnv1a, 0xEFECFC2FB0EF6D8B);
}

TEST(TinyModel, SpellsEachCommonWordAsOneToken) {
  const Tokenizer tokenizer = Checkpoint::open("builtin:tiny").load_tokenizer();
  for (const std::string_view word : common_words()) {
    EXPECT_EQ(tokenizer.encode(" " + std::string(word), true).size(), 1U) << word;
  }
}

TEST(SevenBillionModel, HasTheShapeOfLlama2) {
  const Checkpoint model = Checkpoint::open("builtin:7b");
  EXPECT_THAT(sizes_of(model.config()), ElementsAre(32000, 4096, 11008, 32, 32, 32, 128, 4096));
  EXPECT_EQ(model.load_tokenizer().size(), 32000);
}

// So a layer neither shrinks its input to zero nor takes it out of f16's range.
TEST(SevenBillionModel, HasRowsOfUnitLengthThatAreNearlyOrthogonal) {
  const Checkpoint model = Checkpoint::open("builtin:7b");
  const StoredTensor down = model.tensor(ModelLayout(model.config()).layers[31].mlp_out.weight);
  std::vector<float> last(down.cols);
  down.read(down.rows - 1, 0, last);
  std::vector<float> other(down.cols);
  for (const int row : {0, 2047, 4094, 4095}) {
    down.read(row, 0, other);
    EXPECT_NEAR(std::inner_product(last.begin(), last.end(), other.begin(), 0.0),
                row == 4095 ? 1 : 0, 0.05);
  }
}

TEST(TinyModel, SpeaksChatMl) {
  const Checkpoint tiny = Checkpoint::open("builtin:tiny");
  const ChatMessage message{"user", "\"é\\"};
  const std::string prompt = ChatFormat::from_template(*tiny.chat_template()).render({&message, 1});
  const Tokenizer tokenizer = tiny.load_tokenizer();
  std::string text;
  for (const TokenId token : tokenizer.encode(prompt, false)) text += tokenizer.bytes(token);
  EXPECT_EQ(text, "user\n\"é\\\nassistant\n");
  EXPECT_EQ(tokenizer.encode("<|im_end|>", false), tiny.config().eos_tokens);
}

}  // namespace
}  // namespace llmbench::engine
