#include "reports/model/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <system_error>

namespace llmbench::reports {
namespace {

[[noreturn]] void throw_write_error(const std::filesystem::path& file) {
  throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
}

}  // namespace

std::string read_file(const std::filesystem::path& file) {
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

void replace_file(const std::filesystem::path& file, std::string_view content) {
  std::filesystem::path partial = file;
  partial += ".partial";
  std::filesystem::remove(partial);
  AppendOnlyFile(partial).append(content);
  std::filesystem::rename(partial, file);
}

AppendOnlyFile::AppendOnlyFile(std::filesystem::path file)
    : path_(std::move(file)),
      fd_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (fd_ < 0) throw_write_error(path_);
}

AppendOnlyFile::~AppendOnlyFile() {
  close(fd_);
}

void AppendOnlyFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_write_error(path_);
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace llmbench::reports
