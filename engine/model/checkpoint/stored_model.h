#pragma once

#include <map>
#include <string>

#include "engine/model/checkpoint/config.h"
#include "engine/model/checkpoint/model_files.h"
#include "engine/model/checkpoint/stored_tensor.h"

namespace llmbench::engine {

// A config, corrected by what the files hold, and every tensor that it calls for.
struct StoredModel {
  ModelConfig config;
  std::map<std::string, StoredTensor> tensors;  // by their names in the layout
};

// Throws std::runtime_error that names a tensor that is missing, damaged or out of place.
StoredModel read_stored_model(const ModelFiles& files);

}  // namespace llmbench::engine
