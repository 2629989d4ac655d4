#include "engine/model/checkpoint/hub_settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace llmbench::engine {
namespace {

namespace fs = std::filesystem;

// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

std::string home_of_account() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16'384> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : ".";
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  std::string path = variable(names, fallback);
  if (!path.starts_with("~/")) return path;
  return path.replace(0, 1, variable({"HOME"}, home_of_account()));
}

bool is_offline() {
  const std::string value = variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"},
                             [&](const char* yes) { return strcasecmp(value.c_str(), yes) == 0; });
}

std::string read_endpoint() {
  std::string url = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::chrono::seconds read_stall_timeout() {
  constexpr int one_day = 86'400;
  const std::string text = variable({"HF_HUB_DOWNLOAD_TIMEOUT"}, "30");
  int seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr != end || seconds < 1) {
    throw std::runtime_error("HF_HUB_DOWNLOAD_TIMEOUT is '" + text + "', not a count of seconds");
  }
  return std::chrono::seconds(std::min(seconds, one_day));
}

std::string read_token(const fs::path& hf_home) {
  std::string word;
  std::istringstream(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) >> word;
  if (word.empty()) std::ifstream(path_variable({"HF_TOKEN_PATH"}, hf_home / "token")) >> word;
  return word;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const fs::path hf_home =
      path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  return {
      .cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hf_home / "hub"),
      .offline = is_offline(),
      .endpoint = read_endpoint(),
      .stall_timeout = read_stall_timeout(),
      .token = read_token(hf_home),
      .ca_file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
      .ca_folder = variable({"SSL_CERT_DIR"}),
  };
}

}  // namespace llmbench::engine
