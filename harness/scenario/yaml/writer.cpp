#include "harness/scenario/yaml/writer.h"

#include <algorithm>
#include <string_view>

#include "harness/scenario/yaml/scalars.h"

namespace llmbench::harness::yaml {
namespace {

// Every number and boolean passes this test, so quoting what fails it changes no type.
bool can_stand_bare(std::string_view text) {
  constexpr std::string_view safe =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-";
  return text.find_first_not_of(safe) == std::string_view::npos &&
         text.find_first_not_of("-.") != std::string_view::npos && !is_null_word(text);
}

std::string write_key(const Key& key) {
  return (can_stand_bare(key.text) ? key.text : quote(key.text)) + ":";
}

std::string write_flow(const TreeNode& node) {
  if (node.is_null()) return "null";
  if (node.is_scalar()) {
    return !node.quoted && can_stand_bare(node.text) ? node.text : quote(node.text);
  }
  std::string body;
  const auto append = [&](const std::string& part) { body += (body.empty() ? "" : ", ") + part; };
  for (const TreeNode& item : node.items) append(write_flow(item));
  for (const auto& [key, value] : node.entries) append(write_key(key) + " " + write_flow(value));
  return node.is_list() ? "[" + body + "]" : "{" + body + "}";
}

void write_block(const TreeNode& map, const std::string& indent, std::string& text) {
  for (const auto& [key, value] : map.entries) {
    text += indent + write_key(key);
    if (!value.entries.empty()) {
      text += '\n';
      write_block(value, indent + "  ", text);
    } else if (std::ranges::any_of(value.items, &TreeNode::is_map)) {
      text += '\n';
      for (const TreeNode& item : value.items) text += indent + "  - " + write_flow(item) + '\n';
    } else {
      text += ' ' + write_flow(value) + '\n';
    }
  }
}

}  // namespace

std::string write_document(const TreeNode& root) {
  std::string text;
  write_block(root, "", text);
  return text;
}

}  // namespace llmbench::harness::yaml
