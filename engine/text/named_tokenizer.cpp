#include "engine/text/named_tokenizer.h"

#include <filesystem>
#include <stdexcept>

#include <fmt/core.h>

#include "engine/model/checkpoint/builtin.h"
#include "engine/model/checkpoint/checkpoint.h"
#include "engine/model/checkpoint/hub.h"
#include "engine/model/checkpoint/tokenizer_files.h"

namespace llmbench::engine {
namespace {

ModelFile read_tokenizer_file(const std::string& name) {
  if (is_builtin_model(name)) return generate_builtin_model(name).files.read("tokenizer.json");
  const auto path = std::filesystem::absolute(locate_tokenizer(name));
  const ModelFiles files(path.parent_path());
  if (path.extension() == ".model" || (!exists(path) && files.find("tokenizer.model"))) {
    throw std::runtime_error(sentencepiece_refusal);
  }
  return files.read(path.filename());
}

}  // namespace

Tokenizer load_tokenizer(const std::string& name) try {
  if (name.starts_with(random_prefix)) return Checkpoint::open(locate_model(name)).load_tokenizer();
  return Tokenizer::from_json(read_tokenizer_file(name).bytes);
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("tokenizer '{}': {}", name, error.what()));
}

}  // namespace llmbench::engine
