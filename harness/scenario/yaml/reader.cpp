#include "harness/scenario/yaml/reader.h"

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "harness/scenario/placeholders.h"
#include "harness/scenario/yaml/encoding.h"
#include "harness/scenario/yaml/scalars.h"
#include "harness/scenario/yaml/syntax_errors.h"

namespace llmbench::harness::yaml {
namespace {

using Kind = TreeNode::Kind;

// A list or map whose end has not been seen.
struct OpenCollection {
  TreeNode node;
  YAML::anchor_t anchor = YAML::NullAnchor;
  bool in_flow = false;
  std::optional<TreeNode> pending_key;
  std::map<std::string, Origin> keys;
  std::vector<TreeNode> merged;  // the maps under <<, most important first

  void add(TreeNode child) {
    if (node.is_list()) {
      node.items.push_back(std::move(child));
    } else if (pending_key) {
      add_entry(*std::exchange(pending_key, std::nullopt), std::move(child));
    } else {
      pending_key = std::move(child);
    }
  }

  void add_entry(const TreeNode& name, TreeNode value) {
    if (!name.is_scalar()) name.origin.fail("a key must be text; quote it");
    if (name.text.size() > max_key_bytes) {
      name.origin.fail(fmt::format("a key may have at most {} bytes", max_key_bytes));
    }
    Key key{name.text, name.origin};
    if (const auto [first, fresh] = keys.emplace(key.text, key.origin); !fresh) {
      key.origin.fail(fmt::format("key {} is repeated; it is first on line {}", excerpt(key.text),
                                  first->second.line()));
    }
    if (value.is_null()) {
      if (!placeholder()) refuse_key_without_colon(key);
      value.origin = key.origin;  // yaml-cpp places an empty value at whatever follows it
    }
    if (key.text == "<<" && !name.quoted) {
      merged = value.is_list() ? std::move(value.items) : std::vector{std::move(value)};
    } else {
      node.entries.push_back({std::move(key), std::move(value)});
    }
  }

  // To YAML {port} is a map, but nobody who leaves it unquoted means one.
  std::optional<std::string_view> placeholder() const {
    return in_flow ? leading_placeholder(node.origin.rest()) : std::nullopt;
  }

  TreeNode finish() && {
    if (const auto name = placeholder())
      return {Kind::scalar, node.origin, std::string(*name), true};
    for (TreeNode& defaults : merged) {
      if (!defaults.is_map()) defaults.origin.fail("<< merges a map, or a list of maps");
      for (Entry& entry : defaults.entries) {
        if (keys.emplace(entry.key.text, entry.key.origin).second) {
          node.entries.push_back(std::move(entry));
        }
      }
    }
    return std::move(node);
  }
};

class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::shared_ptr<const Source> source, size_t depth)
      : source_(std::move(source)), outer_depth_(depth), root_{Kind::null, {source_, 0}} {}

  TreeNode take_root() { return std::move(root_); }

  // An error at the very end is about something that was left open, so it points at that.
  Origin locate_error(const YAML::Exception& error) const {
    const std::string& text = source_->text;
    if (static_cast<size_t>(error.mark.pos) < text.size()) return locate(error.mark);
    if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
      return {source_, std::min(text.find_first_of("\"'", last_offset_), text.size())};
    }
    return open_.empty() ? Origin{source_, last_offset_} : open_.back().node.origin;
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    const Origin start = locate(mark);
    // yaml-cpp starts a document at any text that it cannot place, and at a comma does so forever.
    const bool marked = start.rest().starts_with("---");
    if (document_start_ && !marked) explain_syntax_error(start, "end of map not found");
    document_start_ = start;
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Origin origin = locate(mark);
    if (!open_.empty() && open_.back().node.is_list() && origin.rest().starts_with(',')) {
      origin.fail("a list item is missing before this comma");
    }
    add({Kind::null, origin}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    TreeNode scalar{Kind::scalar, begin_node(mark, tag), text, tag == "!" || tag.ends_with(":str")};
    // yaml-cpp turns these two escapes into Latin-1.
    if (!is_utf8(text)) scalar.origin.fail(R"(write the escapes \_ and \N as \u00a0 and \u0085)");
    if (tag == "?") refuse_lookalikes(scalar);
    add(std::move(scalar), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Origin origin = begin_node(mark, "?");
    const auto target = anchored_.find(anchor);
    if (target == anchored_.end()) origin.fail("this alias is recursive: it is inside its anchor");
    charge_for_copy(target->second, depth(), origin);
    TreeNode copy = target->second;
    copy.origin = origin;
    add(std::move(copy), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open({Kind::list, begin_node(mark, tag)}, anchor, style);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open({Kind::map, begin_node(mark, tag)}, anchor, style);
  }
  void OnMapEnd() override { close(); }

 private:
  size_t depth() const { return outer_depth_ + open_.size(); }

  Origin locate(const YAML::Mark& mark) const {
    return {source_, std::min(static_cast<size_t>(mark.pos), source_->text.size())};
  }

  Origin begin_node(const YAML::Mark& mark, std::string_view tag) {
    Origin origin = locate(mark);
    last_offset_ = origin.offset;
    if (open_.empty() && !root_.is_null()) {
      document_start_->fail("a second YAML document starts here; only one is allowed");
    }
    if (open_.empty() || !open_.back().in_flow) refuse_tab_indent(origin);
    if (!is_known_tag(tag)) {
      origin.fail(fmt::format("unknown tag {}; quote a value that starts with !", excerpt(tag)));
    }
    return origin;
  }

  // yaml-cpp gives "?" to an untagged plain node, and "!" to an untagged quoted one.
  static bool is_known_tag(std::string_view tag) {
    constexpr std::string_view core = "tag:yaml.org,2002:";
    if (!tag.starts_with(core)) return tag == "?" || tag == "!";
    const auto type = tag.substr(core.size());
    return type == "str" || type == "int" || type == "float" || type == "bool" || type == "seq" ||
           type == "map";
  }

  static void check_depth(size_t depth, const Origin& origin) {
    if (depth >= max_depth) origin.fail(fmt::format("nested more than {} levels deep", max_depth));
  }

  void charge_for_copy(const TreeNode& node, size_t depth, const Origin& alias) {
    copied_bytes_ += node.text.size() + 2;  // a value takes at least a separator to write
    if (copied_bytes_ > max_document_bytes) {
      alias.fail(fmt::format("aliases expand to more than {} KiB", max_document_bytes / 1024));
    }
    if (node.is_list() || node.is_map()) check_depth(depth, alias);
    for (const TreeNode& item : node.items) charge_for_copy(item, depth + 1, alias);
    for (const auto& [key, value] : node.entries) {
      copied_bytes_ += key.text.size();
      charge_for_copy(value, depth + 1, alias);
    }
  }

  void open(TreeNode collection, YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
    check_depth(depth(), collection.origin);
    open_.push_back({std::move(collection), anchor, style == YAML::EmitterStyle::Flow});
  }

  void close() {
    OpenCollection finished = std::move(open_.back());
    open_.pop_back();
    const YAML::anchor_t anchor = finished.anchor;
    add(std::move(finished).finish(), anchor);
  }

  void add(TreeNode node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchored_.emplace(anchor, node);
    if (!open_.empty()) {
      open_.back().add(std::move(node));
    } else if (!node.is_null()) {  // a stray `---` makes an empty document, which is harmless
      root_ = std::move(node);
    }
  }

  std::shared_ptr<const Source> source_;
  size_t outer_depth_;
  TreeNode root_;
  std::optional<Origin> document_start_;
  std::vector<OpenCollection> open_;
  std::map<YAML::anchor_t, TreeNode> anchored_;
  size_t copied_bytes_ = 0;
  size_t last_offset_ = 0;
};

}  // namespace

TreeNode read_document(const std::shared_ptr<const Source>& source, size_t depth) {
  // yaml-cpp overlooks an unclosed quote when the text ends in a line break, so end in a comment.
  std::istringstream stream(source->text + (source->text.ends_with('\n') ? "#" : "\n#"));
  TreeBuilder builder(source, depth);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    explain_syntax_error(builder.locate_error(error), error.msg);
  }
  return builder.take_root();
}

}  // namespace llmbench::harness::yaml
