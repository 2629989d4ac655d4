#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/checkpoint/model_files.h"

namespace llmbench::engine {

inline constexpr const char* single_weights_file = "model.safetensors";
inline constexpr const char* shard_index_file = "model.safetensors.index.json";

// `bytes` lies within `file`, and has exactly the size that the type and the shape imply.
struct Safetensor {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  std::string_view bytes;
  ModelFile file;
};

using Safetensors = std::map<std::string, Safetensor>;

// The tensors of a model, in one file or in shards. Throws std::runtime_error on any damage.
Safetensors read_safetensors(const ModelFiles& files);

// Throws std::runtime_error if the folder holds weights only in a format of PyTorch's or in GGUF.
void refuse_other_formats(const std::string& folder);

// The shards that an index lists. Each is a plain file name, safe in a path and in a URL.
std::set<std::string> read_shard_names(const ModelFile& index);

}  // namespace llmbench::engine
