#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace llmbench::engine {

class Descriptor;

// How a file starts that Git LFS has yet to fetch.
inline constexpr std::string_view lfs_pointer = "version https://git-lfs";

struct ModelFile {
  // Copies a part of `bytes` without touching the mapping, whose pages would count as this
  // process's memory. False if the file has shrunk.
  bool copy(std::string_view part, std::byte* to) const;

  std::string path;  // for messages
  std::string_view bytes;
  std::shared_ptr<const void> owner;             // keeps `bytes` alive
  std::shared_ptr<const Descriptor> descriptor;  // null for a file in memory
};

// The files of a model: mapped from a folder, or held in memory.
class ModelFiles {
 public:
  using Contents = std::map<std::string, std::string>;  // by file name

  explicit ModelFiles(std::string folder);
  ModelFiles(std::string label, Contents contents);

  // The folder, or the label of files in memory.
  const std::string& location() const { return location_; }

  // Nothing if there is no such file. Throws std::runtime_error if it cannot be read.
  std::optional<ModelFile> find(const std::string& name) const;

  // Like find, but throws if there is no such file.
  ModelFile read(const std::string& name) const;

 private:
  std::string location_;
  std::shared_ptr<const Contents> in_memory_;
};

}  // namespace llmbench::engine
