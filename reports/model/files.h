#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace llmbench::reports {

// Empty if it cannot be read.
std::string read_file(const std::filesystem::path& file);

// Readers see the old content or the new, never a part. Throws, naming the file and the cause.
void replace_file(const std::filesystem::path& file, std::string_view content);

// A log that is whole after each append, even if the process is then killed.
class AppendOnlyFile {
 public:
  explicit AppendOnlyFile(std::filesystem::path file);
  ~AppendOnlyFile();
  AppendOnlyFile(const AppendOnlyFile&) = delete;
  AppendOnlyFile& operator=(const AppendOnlyFile&) = delete;

  void append(std::string_view bytes);
  int descriptor() const { return fd_; }

 private:
  std::filesystem::path path_;
  int fd_;
};

}  // namespace llmbench::reports
