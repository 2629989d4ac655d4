#include "engine/model/checkpoint/hub_cache.h"

#include <sys/file.h>

#include <fstream>

#include <fmt/core.h>

#include "engine/model/checkpoint/descriptor.h"
#include "engine/model/checkpoint/download_progress.h"

namespace llmbench::engine {
namespace {

namespace fs = std::filesystem;

std::string folder_name(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

fs::path with_parents(fs::path path) {
  fs::create_directories(path.parent_path());
  return path;
}

// The kernel releases the lock when its holder dies, and a holder's transfer times out.
class FileLock {
 public:
  FileLock(const fs::path& path, std::string_view subject)
      : file_(with_parents(path), O_RDWR | O_CREAT) {
    if (flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return;
    if (errno == EWOULDBLOCK) {
      fmt::print(stderr, "Waiting for another process that is writing {}\n", subject);
    }
    while (flock(file_.get(), LOCK_EX) != 0) {
      if (errno != EINTR) file_.fail("lock");
    }
  }

 private:
  Descriptor file_;
};

void write_at(const Descriptor& file, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (size < 0) file.fail("write");
    bytes.remove_prefix(size);
    offset += size;
  }
}

void publish(const Descriptor& file, const fs::path& from, const fs::path& to) {
  if (fsync(file.get()) != 0) file.fail("write");
  fs::rename(from, to);
}

void download_blob(const HubFile& file, const HubClient& client, const fs::path& blob) {
  // Not huggingface_hub's name: its parallel downloads leave holes, which rule out resuming.
  const fs::path partial = blob.string() + ".llmbench.incomplete";
  const Descriptor out(with_parents(partial), O_WRONLY | O_CREAT);
  if (fs::file_size(partial) >= file.size) fs::resize_file(partial, 0);

  DownloadProgress progress(file.name, file.size);
  try {
    client.download(file, fs::file_size(partial), [&](uint64_t offset, std::string_view bytes) {
      write_at(out, offset, bytes);
      progress.update(offset + bytes.size());
    });
  } catch (const HubUnreachable&) {
    throw;  // what arrived is good, and the next attempt resumes after it
  } catch (const std::runtime_error&) {
    fs::remove(partial);
    throw;
  }
  publish(out, partial, blob);
}

}  // namespace

HubCache::HubCache(const fs::path& root, const std::string& repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_name(repository)) {}

std::optional<std::string> HubCache::main_commit() const {
  std::string commit;
  if (std::ifstream(folder_ / "refs/main") >> commit) return commit;
  return std::nullopt;
}

void HubCache::set_main_commit(const std::string& commit) const {
  if (main_commit() == commit) return;
  const FileLock lock(locks_ / "main.lock", "refs/main");
  // Outside refs/, where any file would be taken for a branch.
  const fs::path partial = folder_ / "blobs/main.llmbench.incomplete";
  const Descriptor out(with_parents(partial), O_WRONLY | O_CREAT | O_TRUNC);
  write_at(out, 0, commit);
  publish(out, partial, with_parents(folder_ / "refs/main"));
}

fs::path HubCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

bool HubCache::has(const std::string& commit, const std::string& name) const {
  return fs::exists(snapshot(commit) / name);
}

bool HubCache::is_known_absent(const std::string& commit, const std::string& name) const {
  return fs::exists(folder_ / ".no_exist" / commit / name);
}

void HubCache::mark_absent(const std::string& commit, const std::string& name) const {
  const Descriptor marker(with_parents(folder_ / ".no_exist" / commit / name), O_WRONLY | O_CREAT);
}

void HubCache::add(const HubFile& file, const HubClient& client) const {
  const FileLock lock(locks_ / (file.etag + ".lock"), file.name);
  const fs::path blob = folder_ / "blobs" / file.etag;
  if (!fs::exists(blob) || fs::file_size(blob) != file.size) download_blob(file, client, blob);

  if (has(file.commit, file.name)) return;
  const fs::path link = snapshot(file.commit) / file.name;
  fs::remove(link);  // it may dangle
  fs::create_symlink(fs::path("../../blobs") / file.etag, with_parents(link));
}

}  // namespace llmbench::engine
