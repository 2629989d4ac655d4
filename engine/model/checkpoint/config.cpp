#include "engine/model/checkpoint/config.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "engine/model/checkpoint/families.h"
#include "engine/model/checkpoint/settings.h"

namespace llmbench::engine {
namespace {

const Family& family_of(const Settings& model) {
  if (!model.has("model_type")) model.fail("model_type is missing");
  std::vector<std::string_view> types;
  for (const Family& family : families()) types.push_back(family.model_type);
  const std::string type = model.text("model_type", "");
  const std::vector<std::string> architectures = model.texts("architectures");
  const auto family = std::ranges::find(families(), type, &Family::model_type);
  if (family == families().end()) {
    model.fail(fmt::format("model_type '{}'{} is not supported, only {}", type,
                           architectures.empty() ? "" : " (" + architectures[0] + ")",
                           fmt::join(types, ", ")));
  }
  for (const std::string& name : architectures) {
    if (std::ranges::count(family->architectures, name) == 0) {
      model.fail(fmt::format("architecture {} is not supported with model_type {}, only {}", name,
                             type, fmt::join(family->architectures, ", ")));
    }
  }
  return *family;
}

// These would change the arithmetic of any family.
void refuse_variants(const Settings& model) {
  if (const auto quantization = model.section("quantization_config")) {
    quantization->refuse("quantisation " + quantization->text("quant_method", "of any kind"));
  }
  if (!model.flag("is_causal", true)) model.refuse("is_causal false");
  for (const char* key : {"dual_chunk_attention_config", "per_layer_config"}) {
    if (model.section(key)) model.refuse(key);
  }
}

WeightType declared_type(const Settings& model) {
  const std::string type = model.text("dtype", model.text("torch_dtype", "bfloat16"));
  if (type == "bfloat16") return WeightType::bf16;
  if (type == "float16") return WeightType::f16;
  if (type == "float32") return WeightType::f32;
  model.fail(fmt::format("dtype {} is not supported, only bfloat16, float16, float32", type));
}

void add_eos_tokens(const Settings& settings, ModelConfig& config) try {
  for (const TokenId token : settings.integers("eos_token_id", 0, config.vocab_size - 1)) {
    if (std::ranges::count(config.eos_tokens, token) == 0) config.eos_tokens.push_back(token);
  }
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("{} (vocab_size is {})", error.what(), config.vocab_size));
}

}  // namespace

ModelConfig read_model_config(const ModelFiles& files, const std::string& name) {
  const Settings model(files.read(name));
  const Family& family = family_of(model);
  refuse_variants(model);
  ModelConfig config = family.read(model);
  config.weight_type = declared_type(model);
  add_eos_tokens(model, config);
  if (const auto generation = files.find("generation_config.json")) {
    add_eos_tokens(Settings(*generation), config);
  }
  return config;
}

std::optional<std::string> read_chat_template(const ModelFiles& files) {
  if (const auto jinja = files.find("chat_template.jinja")) return std::string(jinja->bytes);
  const auto file = files.find("tokenizer_config.json");
  if (!file) return std::nullopt;

  // One template, or a list of named ones.
  const Settings tokenizer(*file);
  if (tokenizer.is_text("chat_template")) return tokenizer.text("chat_template", "");
  for (const Settings& named : tokenizer.sections("chat_template")) {
    if (named.text("name", "") == "default") return named.text("template", "");
  }
  return std::nullopt;
}

}  // namespace llmbench::engine
