#pragma once

#include <string_view>

#include "engine/model/checkpoint/model_files.h"

namespace llmbench::engine {

// Whether `model` is "builtin:tiny". Throws std::runtime_error for any other "builtin:" name.
bool is_builtin_model(std::string_view model);

// The files of a small Llama with random weights. They are the same on every platform.
ModelFiles generate_tiny_model();

}  // namespace llmbench::engine
