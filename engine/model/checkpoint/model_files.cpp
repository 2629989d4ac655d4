#include "engine/model/checkpoint/model_files.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "engine/model/checkpoint/descriptor.h"

namespace llmbench::engine {
namespace {

ModelFile map_file(const std::string& path) {
  // A FIFO must not block the open.
  const auto file = std::make_shared<const Descriptor>(path, O_RDONLY | O_NONBLOCK);
  struct stat status = {};
  if (fstat(file->get(), &status) != 0) file->fail("stat");
  if (!S_ISREG(status.st_mode)) throw std::runtime_error(path + ": not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {path, "", nullptr};

  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file->get(), 0);
  if (start == MAP_FAILED) file->fail("map");
  return {path,
          {static_cast<const char*>(start), size},
          std::shared_ptr<void>(start, [size](void* mapping) { munmap(mapping, size); }),
          file};
}

ModelFile as_text(ModelFile file) {
  constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";
  if (file.bytes.starts_with(lfs_pointer))
    throw std::runtime_error(file.path + ": this is a Git LFS pointer; run `git lfs pull`");
  if (file.bytes.starts_with("\xFF\xFE") || file.bytes.starts_with("\xFE\xFF"))
    throw std::runtime_error(file.path + ": this is UTF-16 or UTF-32; save it as UTF-8");
  if (file.bytes.starts_with(utf8_mark)) file.bytes.remove_prefix(utf8_mark.size());
  file.descriptor.reset();  // `bytes` need not start where the file does
  return file;
}

}  // namespace

bool ModelFile::copy(std::string_view part, std::byte* to) const {
  if (!descriptor) {
    if (!part.empty()) std::memcpy(to, part.data(), part.size());
    return true;
  }
  while (!part.empty()) {
    const ssize_t count = pread(descriptor->get(), to, part.size(), part.data() - bytes.data());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) descriptor->fail("read");
    if (count == 0) return false;
    part.remove_prefix(count);
    to += count;
  }
  return true;
}

ModelFiles::ModelFiles(std::string folder) : location_(std::move(folder)) {}

ModelFiles::ModelFiles(std::string label, Contents contents)
    : location_(std::move(label)),
      in_memory_(std::make_shared<const Contents>(std::move(contents))) {}

std::optional<ModelFile> ModelFiles::find(const std::string& name) const {
  const std::string path = std::filesystem::path(location_) / name;
  if (in_memory_) {
    const auto found = in_memory_->find(name);
    if (found == in_memory_->end()) return std::nullopt;
    return ModelFile{path, found->second, in_memory_};
  }
  if (!std::filesystem::exists(path)) return std::nullopt;
  const bool is_text = name.ends_with(".json") || name.ends_with(".jinja");
  return is_text ? as_text(map_file(path)) : map_file(path);
}

ModelFile ModelFiles::read(const std::string& name) const {
  std::optional<ModelFile> file = find(name);
  if (!file) throw std::runtime_error(location_ + ": " + name + " is missing");
  return std::move(*file);
}

}  // namespace llmbench::engine
