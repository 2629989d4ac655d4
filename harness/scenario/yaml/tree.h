#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/scenario/yaml/source.h"

namespace llmbench::harness::yaml {

struct Key {
  std::string text;
  Origin origin;
};

struct Entry;

// A value. Aliases and merge keys are already expanded, so no two places share a node.
struct TreeNode {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  Origin origin;
  std::string text;             // of a scalar
  bool quoted = false;          // the scalar is a string, whatever it looks like
  std::vector<TreeNode> items;  // of a list
  std::vector<Entry> entries;   // of a map, in the order written
  std::vector<Key> removed;     // keys that overrides took out of a map, kept for messages

  bool is_null() const { return kind == Kind::null; }
  bool is_scalar() const { return kind == Kind::scalar; }
  bool is_list() const { return kind == Kind::list; }
  bool is_map() const { return kind == Kind::map; }

  const TreeNode* find(std::string_view key) const;
  TreeNode* find(std::string_view key) {
    return const_cast<TreeNode*>(std::as_const(*this).find(key));
  }
};

struct Entry {
  Key key;
  TreeNode value;
};

inline const TreeNode* TreeNode::find(std::string_view key) const {
  const auto found =
      std::ranges::find_if(entries, [&](auto& each) { return each.key.text == key; });
  return found == entries.end() ? nullptr : &found->value;
}

}  // namespace llmbench::harness::yaml
