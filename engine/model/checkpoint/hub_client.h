#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "engine/model/checkpoint/hub_settings.h"

namespace llmbench::engine {

// `commit` and `etag` are safe to use as file names.
struct HubFile {
  std::string name;
  std::string commit;
  std::string etag;
  uint64_t size;
};

// The hub gave no answer, or did not finish one.
class HubUnreachable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The files of one repository, over HTTP. Errors are std::runtime_error.
class HubClient {
 public:
  using Sink = std::function<void(uint64_t offset, std::string_view bytes)>;

  HubClient(HubSettings settings, std::string repository);

  // Nothing if the hub has no such file.
  std::optional<HubFile> find(const std::string& revision, const std::string& name) const;

  // Passes the file to `sink` in order, from `first_byte`, or from 0 if the server cannot resume.
  // Returns only if the file ended at its stated size; `sink` never gets a byte beyond that.
  void download(const HubFile& file, uint64_t first_byte, const Sink& sink) const;

 private:
  std::string url(const std::string& revision, const std::string& name) const;

  HubSettings settings_;
  std::string repository_;
};

}  // namespace llmbench::engine
