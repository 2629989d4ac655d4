#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/model/checkpoint/layout.h"
#include "engine/model/checkpoint/stored_model.h"
#include "engine/text/tokenizer.h"

namespace llmbench::engine {

inline constexpr std::string_view random_prefix = "random:";

// A model in Hugging Face's layout, or random weights in the shape of one. Opening it checks every
// tensor's place, type and shape; a rank then reads only its slices. Errors are std::runtime_error,
// and name the file or the tensor.
class Checkpoint {
 public:
  // `location` is a built-in model, a folder, or "random:" and a folder or a config's file. For a
  // Hugging Face name, see locate_model in hub.h.
  static Checkpoint open(const std::string& location);

  const ModelConfig& config() const { return model_.config; }

  // `spec` is from the layout of config(). The result may outlive the checkpoint.
  StoredTensor tensor(const TensorSpec& spec) const;

  // Every id that it produces is below config().vocab_size.
  Tokenizer load_tokenizer() const;

  // The Jinja source, if the model has one. One with random weights always does.
  std::optional<std::string> chat_template() const;

 private:
  explicit Checkpoint(ModelFiles files);
  Checkpoint(ModelFiles files, const std::string& config_name);  // with random weights

  ModelFiles files_;
  StoredModel model_;
  bool is_random_ = false;
};

}  // namespace llmbench::engine
