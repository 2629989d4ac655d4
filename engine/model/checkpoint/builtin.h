#pragma once

#include <string_view>

#include "engine/model/checkpoint/model_files.h"

namespace llmbench::engine {

// Llamas with random weights, the same on every platform.
struct BuiltinModel {
  ModelFiles files;
  bool has_weights_file;  // or else it is only a shape, like the config of a random: model
};

// Whether `model` is "builtin:tiny" or "builtin:7b". Throws std::runtime_error for any other
// "builtin:" name.
bool is_builtin_model(std::string_view model);

BuiltinModel generate_builtin_model(std::string_view model);

}  // namespace llmbench::engine
