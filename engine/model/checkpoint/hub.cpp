#include "engine/model/checkpoint/hub.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <stdexcept>

#include <fmt/core.h>

#include "engine/model/checkpoint/builtin.h"
#include "engine/model/checkpoint/checkpoint.h"
#include "engine/model/checkpoint/hub_cache.h"
#include "engine/model/checkpoint/hub_client.h"
#include "engine/model/checkpoint/safetensors.h"
#include "engine/model/checkpoint/tokenizer_files.h"

namespace llmbench::engine {
namespace {

bool is_name_part(std::string_view part) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  // "--" separates the parts in the cache's folder names.
  return !part.empty() && part[0] != '.' && part.find("--") == std::string_view::npos &&
         std::ranges::all_of(part, allowed);
}

bool is_repository_name(std::string_view model) {
  const size_t slash = model.find('/');
  return slash != std::string_view::npos && is_name_part(model.substr(0, slash)) &&
         is_name_part(model.substr(slash + 1));
}

enum class Wanted { everything, no_weights };

// One commit of a repository, as far as it is cached.
class Snapshot {
 public:
  Snapshot(const HubCache& cache, std::string commit, Wanted wanted)
      : cache_(cache), commit_(std::move(commit)), wanted_(wanted) {}

  std::string folder() const { return cache_.snapshot(commit_); }

  // It has every file that a model cannot do without.
  bool is_usable() const {
    if (wanted_ == Wanted::no_weights) return has("config.json");
    if (!has("config.json") || !has("tokenizer.json")) return false;
    if (has(single_weights_file)) return true;
    return has(shard_index_file) &&
           std::ranges::all_of(shards(), [&](const std::string& shard) { return has(shard); });
  }

  // chat_template.jinja is not asked about: most models have none, and snapshot_download leaves no
  // record of absent files.
  bool is_complete() const {
    return is_usable() && is_settled("generation_config.json") &&
           is_settled("tokenizer_config.json") && is_settled("tokenizer.json");
  }

  // The weights come last, so that an interrupted download never looks complete.
  void download(const HubClient& client) const {
    require("config.json", client);
    fetch("generation_config.json", client);
    read_model_config(ModelFiles(folder()));  // refuses a model before its gigabytes are fetched
    fetch("chat_template.jinja", client);
    fetch("tokenizer_config.json", client);
    fetch("special_tokens_map.json", client);
    const bool has_tokenizer = fetch("tokenizer.json", client);
    if (wanted_ == Wanted::no_weights) return;
    if (!has_tokenizer) {
      throw std::runtime_error(client.find(commit_, "tokenizer.model")
                                   ? sentencepiece_refusal
                                   : "the repository has no tokenizer.json");
    }
    if (fetch(single_weights_file, client)) return;
    if (!fetch(shard_index_file, client)) {
      throw std::runtime_error(
          "the repository has no safetensors weights; random:OWNER/NAME runs it without them");
    }
    for (const std::string& shard : shards()) require(shard, client);
  }

 private:
  bool has(const std::string& name) const { return cache_.has(commit_, name); }

  bool is_settled(const std::string& name) const {
    return has(name) || cache_.is_known_absent(commit_, name);
  }

  std::set<std::string> shards() const {
    return read_shard_names(ModelFiles(folder()).read(shard_index_file));
  }

  // False if the commit has no such file.
  bool fetch(const std::string& name, const HubClient& client) const {
    if (has(name)) return true;
    const std::optional<HubFile> file = client.find(commit_, name);
    if (file) {
      cache_.add(*file, client);
    } else {
      cache_.mark_absent(commit_, name);
    }
    return file.has_value();
  }

  void require(const std::string& name, const HubClient& client) const {
    if (!fetch(name, client)) throw std::runtime_error("the repository has no " + name);
  }

  const HubCache& cache_;
  std::string commit_;
  Wanted wanted_;
};

std::string download_main(const HubClient& client, const HubCache& cache, Wanted wanted) {
  // To move `main` without fetching weights would hide those that are cached.
  const auto kept = wanted == Wanted::no_weights ? cache.main_commit() : std::nullopt;
  const std::optional<HubFile> config = client.find(kept.value_or("main"), "config.json");
  if (!config) throw std::runtime_error("HTTP 404: no such model, or it has no config.json");
  const Snapshot snapshot(cache, config->commit, wanted);
  snapshot.download(client);
  cache.set_main_commit(config->commit);
  return snapshot.folder();
}

std::string locate_snapshot(const std::string& repository, Wanted wanted) {
  const HubSettings settings = HubSettings::from_environment();
  const HubCache cache(settings.cache, repository);
  std::optional<Snapshot> cached;
  if (const auto commit = cache.main_commit()) cached.emplace(cache, *commit, wanted);
  const bool usable = cached && cached->is_usable();
  if (usable && (settings.offline || cached->is_complete())) return cached->folder();
  if (settings.offline) {
    throw std::runtime_error(
        fmt::format("HF_HUB_OFFLINE is set, and {} has no full copy", settings.cache.string()));
  }

  try {
    return download_main(HubClient(settings, repository), cache, wanted);
  } catch (const HubUnreachable& error) {
    if (!usable) throw;
    fmt::print(stderr, "Using the cached files of {}: {}\n", repository, error.what());
    return cached->folder();
  }
}

std::string locate_snapshot_with_tokenizer(const std::string& repository) {
  const HubSettings settings = HubSettings::from_environment();
  const HubCache cache(settings.cache, repository);
  const std::optional<std::string> commit = cache.main_commit();
  if (commit && cache.has(*commit, "tokenizer.json")) return cache.snapshot(*commit);
  if (settings.offline) {
    throw std::runtime_error(
        fmt::format("HF_HUB_OFFLINE is set, and {} has no copy", settings.cache.string()));
  }

  // A cached commit is kept to: moving `main` would hide the files that are cached for it.
  const HubClient client(settings, repository);
  const std::optional<HubFile> file = client.find(commit.value_or("main"), "tokenizer.json");
  if (!file) throw std::runtime_error("HTTP 404: no such model, or it has no tokenizer.json");
  cache.add(*file, client);
  if (!commit) cache.set_main_commit(file->commit);
  return cache.snapshot(file->commit);
}

std::string locate_config(const std::string& model) {
  std::string name = model.substr(random_prefix.size());
  if (std::filesystem::exists(name)) return name;
  if (!is_repository_name(name) || name.ends_with(".json")) {
    throw std::runtime_error(fmt::format(
        "model '{}': '{}' is not a config's file, a folder or a Hugging Face name (OWNER/NAME)",
        model, name));
  }
  try {
    return locate_snapshot(name, Wanted::no_weights);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format(
        "model '{}': it is not a file or a folder, and getting it from Hugging Face failed: {}",
        model, error.what()));
  }
}

}  // namespace

std::string locate_tokenizer(const std::string& name) {
  if (std::filesystem::is_directory(name)) return std::filesystem::path(name) / "tokenizer.json";
  if (std::filesystem::exists(name)) return name;
  if (!is_repository_name(name) || name.ends_with(".json")) {
    throw std::runtime_error(
        "it is not a file, a folder, builtin:tiny or a Hugging Face name (OWNER/NAME)");
  }
  try {
    return locate_snapshot_with_tokenizer(name) + "/tokenizer.json";
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format(
        "it is not a file or a folder, and getting it from Hugging Face failed: {}", error.what()));
  }
}

std::string locate_model(const std::string& model) {
  if (model.starts_with(random_prefix)) return std::string(random_prefix) + locate_config(model);
  if (is_builtin_model(model) || std::filesystem::is_directory(model)) return model;
  if (std::filesystem::exists(model)) {
    throw std::runtime_error(fmt::format(
        "model '{}' is a file{}; give a folder with safetensors, or random:FILE for a config.json",
        model, model.ends_with(".gguf") ? " in GGUF, which is not read" : ""));
  }
  if (!is_repository_name(model)) {
    throw std::runtime_error(fmt::format(
        "model '{}' is not a folder, builtin:tiny, builtin:7b or a Hugging Face name (OWNER/NAME)",
        model));
  }
  try {
    return locate_snapshot(model, Wanted::everything);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("model '{}' is not a folder, and getting it from Hugging Face failed: {}",
                    model, error.what()));
  }
}

}  // namespace llmbench::engine
