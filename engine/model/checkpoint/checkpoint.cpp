#include "engine/model/checkpoint/checkpoint.h"

#include <filesystem>
#include <stdexcept>

#include <fmt/core.h>

#include "engine/model/checkpoint/builtin.h"
#include "engine/model/checkpoint/generated_tokenizer.h"
#include "engine/model/checkpoint/random_weights.h"
#include "engine/model/checkpoint/tokenizer_files.h"

namespace llmbench::engine {

Checkpoint Checkpoint::open(const std::string& location) {
  namespace fs = std::filesystem;
  if (is_builtin_model(location)) {
    BuiltinModel model = generate_builtin_model(location);
    if (model.has_weights_file) return Checkpoint(std::move(model.files));
    return {std::move(model.files), "config.json"};
  }
  if (location.starts_with(random_prefix)) {
    fs::path config = location.substr(random_prefix.size());
    if (fs::is_directory(config)) config /= "config.json";
    return {ModelFiles(config.has_parent_path() ? config.parent_path() : "."), config.filename()};
  }
  if (!fs::is_directory(location)) {
    throw std::runtime_error(fmt::format("model '{}' is not a folder", location));
  }
  refuse_other_formats(location);
  return Checkpoint(ModelFiles(location));
}

Checkpoint::Checkpoint(ModelFiles files)
    : files_(std::move(files)), model_(read_stored_model(files_)) {}

Checkpoint::Checkpoint(ModelFiles files, const std::string& config_name)
    : files_(std::move(files)), model_{read_model_config(files_, config_name)}, is_random_(true) {}

StoredTensor Checkpoint::tensor(const TensorSpec& spec) const {
  return is_random_ ? random_tensor(spec, config().weight_type) : model_.tensors.at(spec.name);
}

Tokenizer Checkpoint::load_tokenizer() const {
  const int vocab_size = config().vocab_size;
  if (is_random_ && !files_.find("tokenizer.json")) {
    try {
      return Tokenizer::from_json(generate_tokenizer(vocab_size).json);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("{}: {}", files_.location(), error.what()));
    }
  }
  Tokenizer tokenizer = read_tokenizer(files_).within(vocab_size);
  if (tokenizer.size() <= vocab_size) return tokenizer;
  throw std::runtime_error(
      fmt::format("{}: tokenizer.json has {} tokens, but config.json has vocab_size {}",
                  files_.location(), tokenizer.size(), vocab_size));
}

std::optional<std::string> Checkpoint::chat_template() const {
  if (!is_random_) return read_chat_template(files_);
  // A template is written for its own tokenizer's special tokens.
  const auto own = files_.find("tokenizer.json") ? read_chat_template(files_) : std::nullopt;
  return own.value_or(generated_chat_template);
}

}  // namespace llmbench::engine
