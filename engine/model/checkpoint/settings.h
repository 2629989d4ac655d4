#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "engine/model/checkpoint/model_files.h"

namespace llmbench::engine {

// Typed access to a JSON object, with errors that name the file and the key. Null means absent, and
// a key with no fallback is required.
class Settings {
 public:
  explicit Settings(const ModelFile& file);

  [[noreturn]] void fail(std::string_view problem) const;
  [[noreturn]] void refuse(std::string_view feature) const;

  bool has(const char* key) const { return find(key) != nullptr; }
  bool is_null(const char* key) const;
  bool is_text(const char* key) const;

  bool flag(const char* key, bool fallback = false) const;
  std::string text(const char* key, const std::string& fallback) const;
  double number(const char* key, double low, double high,
                std::optional<double> fallback = std::nullopt) const;
  int integer(const char* key, int low, int high, std::optional<int> fallback = std::nullopt) const;
  // An empty object counts as absent.
  std::optional<Settings> section(const char* key) const;

  // For these, a single value counts as a list of one.
  std::vector<std::string> texts(const char* key) const;
  std::vector<int> integers(const char* key, int low, int high) const;
  std::vector<Settings> sections(const char* key) const;

 private:
  using Json = nlohmann::json;

  Settings(std::shared_ptr<const Json> object, std::string origin);

  const Json* find(const char* key) const;
  std::vector<const Json*> list(const char* key) const;
  Settings to_section(const Json& value, const char* key) const;
  std::string to_text(const Json& value, const char* key) const;
  int to_integer(const Json& value, const char* key, int low, int high) const;

  std::shared_ptr<const Json> object_;  // shares the whole document
  std::string origin_;
};

}  // namespace llmbench::engine
