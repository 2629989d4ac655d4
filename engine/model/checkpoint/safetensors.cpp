#include "engine/model/checkpoint/safetensors.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace llmbench::engine {
namespace {

using Json = nlohmann::json;

// Runs `read`, and puts `subject` before the message of any error.
template <typename Read>
auto about(std::string_view subject, Read read) try {
  return read();
} catch (const Json::exception& error) {
  throw std::runtime_error(fmt::format("{}: damaged: {}", subject, error.what()));
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("{}: {}", subject, error.what()));
}

int64_t element_size(const std::string& dtype) {
  static constexpr std::pair<std::string_view, int> sizes[] = {
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1},
      {"BF16", 2}, {"F16", 2}, {"U16", 2}, {"I16", 2},     {"F32", 4},
      {"U32", 4},  {"I32", 4}, {"F64", 8}, {"U64", 8},     {"I64", 8}};
  for (const auto& [name, size] : sizes) {
    if (name == dtype) return size;
  }
  throw std::runtime_error(fmt::format("dtype {} is not supported", dtype));
}

std::vector<int64_t> read_sizes(const Json& entry, const char* key) {
  const Json& list = entry.at(key);
  const auto is_size = [](const Json& size) {
    return size.is_number_unsigned() && size.get<uint64_t>() <= INT64_MAX;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_size)) {
    throw std::runtime_error(fmt::format("{} must be a list of non-negative integers", key));
  }
  return list.get<std::vector<int64_t>>();
}

Safetensor read_entry(const std::string& name, const Json& entry, std::string_view data,
                      const ModelFile& file) {
  Safetensor tensor{
      name, entry.at("dtype").get<std::string>(), read_sizes(entry, "shape"), {}, file};
  int64_t size = element_size(tensor.dtype);
  for (const int64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(size, extent, &size)) throw std::runtime_error("shape is too large");
  }
  const std::vector<int64_t> offsets = read_sizes(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != size) {
    throw std::runtime_error(fmt::format("data_offsets must span the shape's {} bytes", size));
  }
  if (offsets[1] > std::ssize(data)) {
    throw std::runtime_error(
        fmt::format("ends {} bytes past the end of the file, which may be truncated",
                    offsets[1] - std::ssize(data)));
  }
  tensor.bytes = data.substr(offsets[0], size);
  return tensor;
}

// The format demands that tensors fill the data exactly.
void check_layout(const Safetensors& tensors, std::string_view data) {
  std::multimap<std::pair<const char*, size_t>, std::string_view> names_by_extent;
  for (const auto& [name, tensor] : tensors) {
    names_by_extent.emplace(std::pair(tensor.bytes.data(), tensor.bytes.size()), name);
  }
  std::string previous = "the header";
  for (const auto& [extent, name] : names_by_extent) {
    if (extent.first != data.data()) {
      const char* fault = extent.first < data.data() ? "overlaps" : "leaves a gap after";
      throw std::runtime_error(fmt::format("tensor {} {} {}", name, fault, previous));
    }
    previous = fmt::format("tensor {}", name);
    data.remove_prefix(extent.second);
  }
  if (!data.empty()) {
    throw std::runtime_error(fmt::format("{} bytes at the end belong to no tensor", data.size()));
  }
}

// A file is the header's size in 8 bytes, the header in JSON, then the data.
Safetensors parse_file(const ModelFile& file) {
  std::string_view rest = file.bytes;
  if (rest.starts_with(lfs_pointer)) {
    throw std::runtime_error("this is a Git LFS pointer, not the weights; run `git lfs pull`");
  }
  uint64_t header_size = 0;
  if (rest.size() < sizeof header_size) throw std::runtime_error("too short to be safetensors");
  std::memcpy(&header_size, rest.data(), sizeof header_size);
  rest.remove_prefix(sizeof header_size);
  if (header_size > rest.size()) {
    throw std::runtime_error("the header is longer than the file: truncated, or not safetensors");
  }

  const Json header = Json::parse(rest.substr(0, header_size));
  const std::string_view data = rest.substr(header_size);
  Safetensors tensors;
  for (const auto& entry : header.get_ref<const Json::object_t&>()) {
    if (entry.first == "__metadata__") continue;
    tensors[entry.first] = about("tensor " + entry.first,
                                 [&] { return read_entry(entry.first, entry.second, data, file); });
  }
  check_layout(tensors, data);
  return tensors;
}

Safetensors read_file(const ModelFile& file) {
  return about(file.path, [&] { return parse_file(file); });
}

bool is_shard_name(std::string_view name) {
  return name.ends_with(".safetensors") && std::ranges::all_of(name, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
         });
}

using TensorNamesByShard = std::map<std::string, std::vector<std::string>>;

TensorNamesByShard read_index(const ModelFile& index) {
  return about(index.path, [&] {
    const Json json = Json::parse(index.bytes);
    TensorNamesByShard shards;
    for (const auto& [tensor, entry] : json.at("weight_map").get_ref<const Json::object_t&>()) {
      const auto shard = entry.is_string() ? entry.get<std::string>() : entry.type_name();
      if (!is_shard_name(shard)) {
        throw std::runtime_error(
            fmt::format("tensor {}: shard '{}' is not a plain .safetensors name", tensor, shard));
      }
      shards[shard].push_back(tensor);
    }
    if (shards.empty()) throw std::runtime_error("weight_map is empty");
    return shards;
  });
}

}  // namespace

Safetensors read_safetensors(const ModelFiles& files) {
  if (const auto single = files.find(single_weights_file)) return read_file(*single);
  const auto index = files.find(shard_index_file);
  if (!index) {
    throw std::runtime_error(fmt::format(
        "{0}: neither {1} nor {2} exists; random:{0} runs the model without its weights",
        files.location(), single_weights_file, shard_index_file));
  }

  Safetensors tensors;
  for (const auto& [shard_name, tensor_names] : read_index(*index)) {
    const auto file = files.find(shard_name);
    if (!file) {
      throw std::runtime_error(fmt::format("{}: {} is missing, and with it tensor {}",
                                           files.location(), shard_name, tensor_names[0]));
    }
    Safetensors shard = read_file(*file);
    for (const std::string& name : tensor_names) {
      if (!shard.contains(name)) {
        throw std::runtime_error(
            fmt::format("{}: tensor {} is missing, though the index lists it", file->path, name));
      }
      tensors.insert(shard.extract(name));
    }
  }
  return tensors;
}

void refuse_other_formats(const std::string& folder) {
  namespace fs = std::filesystem;
  const fs::path path(folder);
  if (fs::exists(path / single_weights_file) || fs::exists(path / shard_index_file)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const std::string name = entry.path().filename();
    const bool is_gguf = name.ends_with(".gguf");
    if (is_gguf || name.starts_with("pytorch_model") || name.ends_with(".pth")) {
      throw std::runtime_error(
          fmt::format("{}: the weights are in {} ({}), and only safetensors are read", folder,
                      is_gguf ? "GGUF" : "PyTorch's pickle format", name));
    }
  }
}

std::set<std::string> read_shard_names(const ModelFile& index) {
  std::set<std::string> names;
  for (const auto& shard : read_index(index)) names.insert(shard.first);
  return names;
}

}  // namespace llmbench::engine
