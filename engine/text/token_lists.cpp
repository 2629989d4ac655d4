#include "engine/text/token_lists.h"

#include <algorithm>
#include <array>

namespace llmbench::engine {
namespace {

using namespace tokenizer_json;

class ListReader {
 public:
  explicit ListReader(TokenizerSpec& spec) : spec_(spec) {}

  // The parser's callback, which returns whether to keep `parsed` in the tree.
  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    if (depth >= std::ssize(keys_)) throw std::runtime_error("the JSON is nested too deeply");
    const bool in_vocabulary = depth == 3 && keys_[1] == "model" && keys_[2] == "vocab";
    if (event == key) {
      keys_[depth] = parsed.get_ref<const std::string&>();
      return !in_vocabulary;
    }
    if (event == object_start) return true;
    // Only a Unigram model has a list here, and it is refused by its type.
    if (event == array_start) return depth != 2 || keys_[2] != "vocab";

    if (in_vocabulary) {
      spec_.bpe.vocabulary[spec_.bpe.spellings.keep(keys_[3])] = token_id(parsed, keys_[3]);
    } else if (depth == 3 && keys_[1] == "model" && keys_[2] == "merges") {
      add_merge(parsed);
    } else if (depth == 2 && keys_[1] == "added_tokens") {
      spec_.added_tokens.push_back(read_added_token(parsed, parsed.at("id")));
    } else {
      return true;
    }
    return false;
  }

 private:
  void add_merge(const Json& merge) {
    if (merge.is_array() && merge.size() == 2) {
      return add_merge(merge[0].get_ref<const std::string&>(),
                       merge[1].get_ref<const std::string&>());
    }
    if (!merge.is_string()) throw std::runtime_error("a merge is not a pair of tokens");
    const auto& line = merge.get_ref<const std::string&>();
    if (line.starts_with("#version")) return;  // the first line of a merges.txt
    if (std::ranges::count(line, ' ') != 1) {
      throw std::runtime_error("merge '" + line + "' is not a pair of tokens");
    }
    add_merge(line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1));
  }

  void add_merge(const std::string& left, const std::string& right) {
    spec_.bpe.merges.push_back({spec_.bpe.spellings.keep(left + right), left.size()});
  }

  TokenizerSpec& spec_;
  std::array<std::string, 32> keys_;  // the latest at each depth
};

}  // namespace

nlohmann::json read_token_lists(std::string_view json, TokenizerSpec& spec) {
  return Json::parse(json, ListReader(spec));
}

}  // namespace llmbench::engine
