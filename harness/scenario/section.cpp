#include "harness/scenario/section.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "harness/scenario/spelling.h"
#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

struct Layout {
  std::string_view path;  // without list indexes
  std::vector<std::string_view> keys;

  bool has(std::string_view key) const { return std::ranges::find(keys, key) != keys.end(); }
};

const std::vector<Layout>& layouts() {
  static const std::vector<Layout> all{
      {"",
       {"name", "server", "api", "workload", "stages", "watchdog", "gates", "goodput", "trace",
        "save_text"}},
      {"goodput", {"ttft_ms", "tpot_ms", "e2e_ms"}},
      {"server",
       {"engine", "command", "url", "env", "startup_timeout", "ready", "shm_size", "pid", "traces",
        "logs", "restart"}},
      {"server.ready", {"path", "status", "port", "log"}},
      {"server.engine",
       {"model", "tp", "device", "dtype", "cuda_graphs", "share_gpu", "fault", "max_num_seqs",
        "max_num_batched_tokens", "max_num_queued_reqs", "max_model_len", "kv_blocks",
        "resident_kv_blocks", "max_prefill_tokens", "threads", "prefix_caching"}},
      {"api",
       {"kind", "model", "headers", "path", "body", "text", "prompt", "terminal", "stream",
        "key_env", "version", "tls", "proxy", "done", "error", "cumulative", "output_tokens",
        "prompt_tokens"}},
      {"api.tls", {"verify", "ca_file", "cert_file", "key_file"}},
      {"workload",
       {"prompt_tokens", "output_tokens", "params", "seed", "tokenizer", "dataset", "shared_prefix",
        "turns", "think_time", "cancel", "mix", "draw"}},
      {"stages",
       {"concurrency", "rate",       "arrival",       "requests",      "duration", "params",
        "name",        "warmup",     "gates",         "burstiness",    "burst",    "every",
        "replay",      "speed",      "prompt_tokens", "output_tokens", "dataset",  "shared_prefix",
        "turns",       "think_time", "cancel",        "mix",           "draw"}},
      {"watchdog", {"stall"}},
      {"trace", {"keep", "device_events", "kernel_names"}},
      // Any key may stand under params. These are here for the hint when they stand elsewhere.
      {"workload.params", {"temperature", "top_p", "top_k", "repetition_penalty", "max_tokens"}},
  };
  return all;
}

std::string advise(std::string_view key, const Layout& here) {
  std::vector<std::string_view> homes;
  for (const Layout& layout : layouts()) {
    if (layout.has(key)) homes.push_back(layout.path);
  }
  if (!homes.empty()) {
    return homes.front().empty() ? "it belongs at the top level"
                                 : "it belongs under " + list_alternatives(homes);
  }
  if (const auto closest = closest_spelling(key, here.keys)) {
    return fmt::format("did you mean \"{}\"?", *closest);
  }
  return "expected " + list_alternatives(here.keys);
}

void check_keys(const Setting& setting, const Layout& layout) {
  const auto& node = setting.node;
  if (!node.is_map() && !node.is_null()) {
    setting.fail_expecting("a map with keys such as " + list_alternatives(layout.keys));
  }

  const auto check = [&](const yaml::Key& key) {
    if (layout.has(key.text)) return;
    key.origin.fail(fmt::format("unknown key {}{}; {}", yaml::excerpt(key.text),
                                setting.path.empty() ? "" : " in " + setting.path,
                                advise(key.text, layout)));
  };
  for (const yaml::Entry& entry : node.entries) check(entry.key);
  for (const yaml::Key& key : node.removed) check(key);
}

}  // namespace

Section::Section(Setting setting) : setting_(std::move(setting)) {
  const auto unindexed = std::string_view(setting_.path).substr(0, setting_.path.find('['));
  check_keys(setting_, *std::ranges::find(layouts(), unindexed, &Layout::path));
}

Section::Section(Setting setting, std::initializer_list<std::string_view> keys)
    : setting_(std::move(setting)) {
  check_keys(setting_, {setting_.path, keys});
}

std::optional<Setting> Section::find(std::string_view key) const {
  auto found = find_even_if_null(key);
  if (found && found->node.is_null()) return std::nullopt;
  return found;
}

std::optional<Setting> Section::find_even_if_null(std::string_view key) const {
  const yaml::TreeNode* value = setting_.node.find(key);
  if (value == nullptr) return std::nullopt;
  return Setting{*value,
                 fmt::format("{}{}{}", setting_.path, setting_.path.empty() ? "" : ".", key)};
}

Setting Section::require(std::string_view key) const {
  if (auto found = find(key)) return *found;
  fail({key}, fmt::format("\"{}\" is required", key));
}

void Section::fail(std::initializer_list<std::string_view> keys, std::string_view cause) const {
  yaml::TreeNode culprit{.origin = setting_.node.origin};
  const auto consider = [&](const yaml::Key& key) {
    if (std::ranges::count(keys, key.text) > 0 && key.origin.is_after(culprit.origin)) {
      culprit.origin = key.origin;
    }
  };
  for (const yaml::Entry& entry : setting_.node.entries) consider(entry.key);
  for (const yaml::Key& key : setting_.node.removed) consider(key);
  Setting{culprit, setting_.path}.fail(cause);
}

}  // namespace llmbench::harness
