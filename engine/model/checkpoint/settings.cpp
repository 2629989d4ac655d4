#include "engine/model/checkpoint/settings.h"

#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace llmbench::engine {
namespace {

std::shared_ptr<const nlohmann::json> parse_document(const ModelFile& file) try {
  return std::make_shared<const nlohmann::json>(nlohmann::json::parse(file.bytes));
} catch (const nlohmann::json::exception& error) {
  throw std::runtime_error(fmt::format("{}: damaged: {}", file.path, error.what()));
}

}  // namespace

Settings::Settings(const ModelFile& file) : Settings(parse_document(file), file.path) {}

Settings::Settings(std::shared_ptr<const Json> object, std::string origin)
    : object_(std::move(object)), origin_(std::move(origin)) {
  if (!object_->is_object()) fail("expected a JSON object");
}

void Settings::fail(std::string_view problem) const {
  throw std::runtime_error(fmt::format("{}: {}", origin_, problem));
}

void Settings::refuse(std::string_view feature) const {
  fail(fmt::format("{} is not supported", feature));
}

bool Settings::is_null(const char* key) const {
  return object_->contains(key) && !has(key);
}

bool Settings::is_text(const char* key) const {
  return has(key) && find(key)->is_string();
}

bool Settings::flag(const char* key, bool fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) fail(fmt::format("{} must be true or false", key));
  return value->get<bool>();
}

std::string Settings::text(const char* key, const std::string& fallback) const {
  return has(key) ? to_text(*find(key), key) : fallback;
}

double Settings::number(const char* key, double low, double high,
                        std::optional<double> fallback) const {
  const Json* value = find(key);
  if (value == nullptr) {
    if (!fallback) fail(fmt::format("{} is missing", key));
    return *fallback;
  }
  if (!value->is_number() || value->get<double>() < low || value->get<double>() > high) {
    fail(fmt::format("{} must be a number from {} to {}", key, low, high));
  }
  return value->get<double>();
}

int Settings::integer(const char* key, int low, int high, std::optional<int> fallback) const {
  if (has(key)) return to_integer(*find(key), key, low, high);
  if (!fallback) fail(fmt::format("{} is missing", key));
  return *fallback;
}

std::optional<Settings> Settings::section(const char* key) const {
  if (!has(key) || find(key)->empty()) return std::nullopt;
  return to_section(*find(key), key);
}

std::vector<std::string> Settings::texts(const char* key) const {
  std::vector<std::string> values;
  for (const Json* value : list(key)) values.push_back(to_text(*value, key));
  return values;
}

std::vector<int> Settings::integers(const char* key, int low, int high) const {
  std::vector<int> values;
  for (const Json* value : list(key)) values.push_back(to_integer(*value, key, low, high));
  return values;
}

std::vector<Settings> Settings::sections(const char* key) const {
  std::vector<Settings> values;
  for (const Json* value : list(key)) values.push_back(to_section(*value, key));
  return values;
}

const Settings::Json* Settings::find(const char* key) const {
  const auto value = object_->find(key);
  return value == object_->end() || value->is_null() ? nullptr : &*value;
}

std::vector<const Settings::Json*> Settings::list(const char* key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array()) return {value};
  std::vector<const Json*> entries;
  for (const Json& entry : *value) entries.push_back(&entry);
  return entries;
}

Settings Settings::to_section(const Json& value, const char* key) const {
  return {{object_, &value}, origin_ + ": " + key};
}

std::string Settings::to_text(const Json& value, const char* key) const {
  if (!value.is_string()) fail(fmt::format("{} must be a string", key));
  return value.get<std::string>();
}

int Settings::to_integer(const Json& value, const char* key, int low, int high) const {
  if (!value.is_number_integer() || value.get<double>() < low || value.get<double>() > high) {
    fail(fmt::format("{} must be an integer from {} to {}, not {:.40}", key, low, high,
                     value.is_primitive() ? value.dump() : value.type_name()));
  }
  return value.get<int>();
}

}  // namespace llmbench::engine
