#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace llmbench::engine {

struct HubSettings {
  // Reads the variables that huggingface_hub reads, with the same precedence.
  static HubSettings from_environment();

  std::filesystem::path cache;
  bool offline;
  std::string endpoint;  // without a final slash
  std::chrono::seconds stall_timeout;
  // Each of these may be empty.
  std::string token;
  std::string ca_file;
  std::string ca_folder;
};

}  // namespace llmbench::engine
