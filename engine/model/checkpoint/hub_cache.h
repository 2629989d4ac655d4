#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/model/checkpoint/hub_client.h"

namespace llmbench::engine {

// One repository's part of the cache that is shared with huggingface_hub:
//
//   models--OWNER--NAME/refs/main                a commit
//                       blobs/ETAG               a file's contents
//                       snapshots/COMMIT/FILE    a link to a blob
//                       .no_exist/COMMIT/FILE    empty; the commit has no such file
//   .locks/models--OWNER--NAME/ETAG.lock         flocked by whoever writes that blob
//
// Each entry appears atomically and after what it points to, so readers need no lock.
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const std::string& repository);

  std::optional<std::string> main_commit() const;
  void set_main_commit(const std::string& commit) const;

  std::filesystem::path snapshot(const std::string& commit) const;
  bool has(const std::string& commit, const std::string& name) const;

  bool is_known_absent(const std::string& commit, const std::string& name) const;
  void mark_absent(const std::string& commit, const std::string& name) const;

  // Puts the file in its snapshot, downloading whatever part of it is not yet here.
  void add(const HubFile& file, const HubClient& client) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace llmbench::engine
