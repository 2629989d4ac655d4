#include "engine/model/checkpoint/config.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "engine/model/checkpoint/model_files.h"

namespace llmbench::engine {
namespace {

using Json = nlohmann::json;

// Both are far above any real model, and keep heads × head_dim within an int.
constexpr int max_size = 1 << 24;
constexpr int max_count = 1 << 14;

// Typed access to a JSON object, with errors that name the file and the key. Null means absent.
class Settings {
 public:
  Settings(const Json& object, std::string origin) : object_(&object), origin_(std::move(origin)) {
    if (!object.is_object()) fail("expected a JSON object");
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw std::runtime_error(fmt::format("{}: {}", origin_, problem));
  }

  [[noreturn]] void refuse(std::string_view feature) const {
    fail(fmt::format("{} is not supported", feature));
  }

  const Json* find(const char* key) const {
    const auto value = object_->find(key);
    return value == object_->end() || value->is_null() ? nullptr : &*value;
  }

  std::optional<Settings> section(const char* key) const {
    const Json* value = find(key);
    if (value == nullptr) return std::nullopt;
    return Settings(*value, origin_ + ": " + key);
  }

  // A single value counts as a list of one.
  std::span<const Json> list(const char* key) const {
    const Json* value = find(key);
    if (value == nullptr) return {};
    if (!value->is_array()) return {value, 1};
    return value->get_ref<const Json::array_t&>();
  }

  bool flag(const char* key) const {
    const Json* value = find(key);
    if (value != nullptr && !value->is_boolean()) must_be(key, "true or false");
    return value != nullptr && value->get<bool>();
  }

  std::string text(const char* key, const std::string& fallback) const {
    const Json* value = find(key);
    if (value != nullptr && !value->is_string()) must_be(key, "a string");
    return value != nullptr ? value->get<std::string>() : fallback;
  }

  double number(const char* key, double low, double high, double fallback) const {
    const Json* value = find(key);
    if (value == nullptr) return fallback;
    if (!value->is_number() || value->get<double>() < low || value->get<double>() > high) {
      must_be(key, fmt::format("a number from {} to {}", low, high));
    }
    return value->get<double>();
  }

  int integer(const Json& value, const char* key, int low, int high) const {
    if (!value.is_number_integer() || value.get<double>() < low || value.get<double>() > high) {
      must_be(key, fmt::format("an integer from {} to {}", low, high));
    }
    return value.get<int>();
  }

  int size(const char* key, int high, std::optional<int> fallback = std::nullopt) const {
    if (const Json* value = find(key)) return integer(*value, key, 1, high);
    if (!fallback) fail(fmt::format("{} is missing", key));
    return *fallback;
  }

 private:
  [[noreturn]] void must_be(const char* key, std::string_view expected) const {
    fail(fmt::format("{} must be {}", key, expected));
  }

  const Json* object_;
  std::string origin_;
};

Json parse(const ModelFile& file) try {
  return Json::parse(file.bytes);
} catch (const Json::exception& error) {
  throw std::runtime_error(fmt::format("{}: damaged: {}", file.path, error.what()));
}

void require_plain_llama(const Settings& model) {
  for (const Json& entry : model.list("architectures")) {
    if (!entry.is_string()) model.fail("architectures must be a list of names");
    if (const auto name = entry.get<std::string>(); name != "LlamaForCausalLM") {
      model.fail(fmt::format("architecture {} is not supported, only LlamaForCausalLM", name));
    }
  }
  const std::string type = model.text("model_type", "");
  if (type != "llama")
    model.fail(fmt::format("model_type '{}' is not supported, only llama", type));
  const std::string activation = model.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") model.refuse("hidden_act " + activation);
  for (const char* feature : {"attention_bias", "mlp_bias", "rope_interleaved"}) {
    if (model.flag(feature)) model.refuse(feature);
  }
  if (const auto quantization = model.section("quantization_config")) {
    quantization->refuse("quantisation " + quantization->text("quant_method", "of any kind"));
  }
}

// The base may be at the top level, or in a section of either the older or the newer name.
double read_rope_theta(const Settings& model) {
  double theta = 10'000;
  for (const auto& rope :
       {std::optional(model), model.section("rope_scaling"), model.section("rope_parameters")}) {
    if (!rope) continue;
    const std::string type = rope->text("rope_type", rope->text("type", "default"));
    if (type != "default") rope->refuse("RoPE scaling " + type);
    if (rope->number("partial_rotary_factor", 0, 1, 1) != 1) rope->refuse("partial_rotary_factor");
    theta = rope->number("rope_theta", 1, 1e15, theta);
  }
  return theta;
}

void add_eos_tokens(const Settings& settings, ModelConfig& config) {
  for (const Json& entry : settings.list("eos_token_id")) {
    const TokenId token = settings.integer(entry, "eos_token_id", 0, config.vocab_size - 1);
    if (std::ranges::count(config.eos_tokens, token) == 0) config.eos_tokens.push_back(token);
  }
}

}  // namespace

ModelConfig read_model_config(const ModelFiles& files) {
  const ModelFile file = files.read("config.json");
  const Json json = parse(file);
  const Settings model(json, file.path);
  require_plain_llama(model);

  // The defaults are those of transformers' LlamaConfig.
  ModelConfig config{
      .vocab_size = model.size("vocab_size", max_size),
      .hidden_size = model.size("hidden_size", max_size),
      .intermediate_size = model.size("intermediate_size", max_size),
      .layers = model.size("num_hidden_layers", max_count),
      .heads = model.size("num_attention_heads", max_count),
      .max_positions = model.size("max_position_embeddings", max_size, 2048),
      .rms_norm_eps = static_cast<float>(model.number("rms_norm_eps", 1e-30, 1, 1e-6)),
      .rope_theta = read_rope_theta(model),
      .tied_embeddings = model.flag("tie_word_embeddings"),
  };
  config.kv_heads = model.size("num_key_value_heads", max_count, config.heads);
  if (config.heads % config.kv_heads != 0) {
    model.fail("num_key_value_heads must divide num_attention_heads");
  }
  if (model.find("head_dim") == nullptr && config.hidden_size % config.heads != 0) {
    model.fail("num_attention_heads must divide hidden_size when there is no head_dim");
  }
  config.head_dim = model.size("head_dim", max_count, config.hidden_size / config.heads);
  if (config.head_dim % 2 != 0) model.fail("head_dim must be even");

  add_eos_tokens(model, config);
  if (const auto generation = files.find("generation_config.json")) {
    add_eos_tokens(Settings(parse(*generation), generation->path), config);
  }
  return config;
}

std::optional<std::string> read_chat_template(const ModelFiles& files) {
  if (const auto jinja = files.find("chat_template.jinja")) return std::string(jinja->bytes);
  const auto file = files.find("tokenizer_config.json");
  if (!file) return std::nullopt;

  const Json json = parse(*file);
  // One template, or a list of named ones.
  for (const Json& entry : Settings(json, file->path).list("chat_template")) {
    if (entry.is_string()) return entry.get<std::string>();
    const Settings named(entry, file->path + ": chat_template");
    if (named.text("name", "") == "default") return named.text("template", "");
  }
  return std::nullopt;
}

}  // namespace llmbench::engine
