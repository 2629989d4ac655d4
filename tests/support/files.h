#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace llmbench::test {

// A fresh folder that is removed, with all it holds, when the object goes.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  // Writes a file below the folder, making its parents, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

// Empty when the file cannot be read.
std::string read_file(const std::filesystem::path& path);

}  // namespace llmbench::test
