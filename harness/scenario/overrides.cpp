#include "harness/scenario/overrides.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "harness/scenario/yaml/encoding.h"
#include "harness/scenario/yaml/reader.h"
#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness {
namespace {

using yaml::TreeNode;
using Path = std::vector<std::string>;

constexpr auto npos = std::string_view::npos;

// Both `stages.0.requests` and `stages[0].requests` give stages, 0, requests.
Path split_path(std::string_view key, const yaml::Origin& origin) {
  Path path;
  const auto take_step = [&](size_t length) {
    path.emplace_back(key.substr(0, length));
    key.remove_prefix(path.back().size());
  };
  const auto skip = [&](char separator) {
    const bool found = key.starts_with(separator);
    if (found) key.remove_prefix(1);
    return found;
  };

  bool well_formed = yaml::is_utf8(key);
  do {
    take_step(key.find_first_of(".[]"));
    well_formed &= !path.back().empty() && path.back().size() <= yaml::max_key_bytes;
    while (skip('[')) {
      take_step(key.find(']'));
      well_formed &= skip(']') && yaml::is_digits(path.back());
    }
  } while (skip('.'));
  if (!well_formed || !key.empty()) {
    origin.fail("expected a dotted key such as server.engine.tp or stages[0].requests");
  }
  if (path.size() > yaml::max_depth) {
    origin.fail(fmt::format("nested more than {} levels deep", yaml::max_depth));
  }
  return path;
}

class Override {
 public:
  Override(std::string_view argument, int number) {
    const size_t equals = argument.find('=');
    const auto written = equals == npos ? "" : yaml::trim(argument.substr(equals + 1));
    origin_ = {yaml::decode_source(written, fmt::format("--set {}", argument), number)};
    if (equals == npos) origin_.fail("expected KEY=VALUE");
    path_ = split_path(yaml::trim(argument.substr(0, equals)), origin_);
    if (written.empty()) return;

    TreeNode value = yaml::read_document(origin_.source, path_.size());
    if (value.is_null() && !yaml::is_null_word(written)) {
      origin_.fail("YAML reads this value as nothing; put it in quotes");
    }
    const bool is_parameter =
        (path_.size() > 2 && path_[0] == "workload" && path_[1] == "params") ||
        (path_.size() > 3 && path_[0] == "stages" && path_[2] == "params");
    if (!value.is_null() || is_parameter) value_ = std::move(value);
  }

  // `node` is what the first `depth` steps of the path lead to.
  void apply(TreeNode& node, size_t depth = 0) const {
    if (depth == path_.size()) {
      node = *value_;
      return;
    }
    if (!node.is_list() && !node.is_map()) {
      if (!value_ && node.is_scalar()) origin_.fail(fmt::format("{} has no keys", parent(depth)));
      node = {starts_list(depth) ? TreeNode::Kind::list : TreeNode::Kind::map, origin_};
    }
    if (node.is_list()) {
      apply_to_list(node, depth);
    } else {
      apply_to_map(node, depth);
    }
  }

 private:
  const std::string& parent(size_t depth) const { return path_[depth - 1]; }
  bool removes(size_t depth) const { return !value_ && depth + 1 == path_.size(); }

  // The keys of logit_bias are token ids, not indexes.
  bool starts_list(size_t depth) const {
    return path_[depth] == "0" && parent(depth) != "logit_bias";
  }

  void apply_to_list(TreeNode& list, size_t depth) const {
    const std::string& step = path_[depth];
    if (!yaml::is_digits(step)) {
      origin_.fail(
          fmt::format("{0} is a list; give an index, as in {0}.0.{1}", parent(depth), step));
    }
    const size_t size = list.items.size();
    const size_t end = value_ ? size + 1 : size;  // one past the last item appends
    const double number = *yaml::to_number(step);
    if (!(number < static_cast<double>(end))) {
      origin_.fail(
          fmt::format("{} has no item {}: it has {}, numbered from 0", parent(depth), step, size));
    }
    const auto index = static_cast<size_t>(number);
    if (removes(depth)) {
      list.items.erase(list.items.begin() + static_cast<ptrdiff_t>(index));
      list.origin = origin_;
      return;
    }
    if (index == size) list.items.emplace_back();
    apply(list.items[index], depth + 1);
  }

  void apply_to_map(TreeNode& map, size_t depth) const {
    const yaml::Key key{path_[depth], origin_};
    auto entry =
        std::ranges::find_if(map.entries, [&](auto& each) { return each.key.text == key.text; });
    const bool present = entry != map.entries.end();
    if (removes(depth) || (!value_ && !present)) {
      if (present) map.entries.erase(entry);
      map.removed.push_back(key);
      return;
    }
    if (!present) entry = map.entries.insert(entry, {key});
    if (depth + 1 == path_.size()) entry->key = key;
    apply(entry->value, depth + 1);
  }

  yaml::Origin origin_;
  Path path_;
  std::optional<TreeNode> value_;  // absent to remove the key
};

}  // namespace

void apply_overrides(const std::vector<std::string>& overrides, TreeNode& root) {
  int number = 0;
  for (const std::string& argument : overrides) Override(argument, ++number).apply(root);
}

}  // namespace llmbench::harness
