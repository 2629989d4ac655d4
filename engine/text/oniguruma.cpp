#include "engine/text/oniguruma.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include <fmt/core.h>

#include "engine/text/unicode.h"

namespace llmbench::engine {
namespace {

class PatternTranslator {
 public:
  explicit PatternTranslator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string run() && {
    while (!rest_.empty()) {
      if (caseless_groups_ > 0) check_caseless();
      if (rest_[0] == '\\') {
        translate_escape();
      } else if (open_classes_ > 0) {
        translate_in_class();
      } else {
        translate_outside_class();
      }
    }
    return std::move(result_);
  }

 private:
  using Constructs = std::initializer_list<std::string_view>;

  [[noreturn]] void reject(std::string_view construct) const {
    throw std::runtime_error(
        fmt::format("'{}' in Split pattern '{}' is not supported", construct, pattern_));
  }

  bool at(Constructs constructs) const {
    return std::ranges::any_of(constructs, [&](auto text) { return rest_.starts_with(text); });
  }

  void reject_any(Constructs constructs) const {
    for (const std::string_view construct : constructs) {
      if (rest_.starts_with(construct)) reject(construct);
    }
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // Without case, only Oniguruma lets one character match two, as ß matches ss.
  void check_caseless() const {
    std::string pair(rest_.substr(0, 2));
    for (char& byte : pair) byte = static_cast<char>(std::tolower(static_cast<uint8_t>(byte)));
    const bool folds = pair == "ss" || pair == "st" || pair == "ff" || pair == "fi" || pair == "fl";
    if (folds || at({"\\", "[^"}) || first_character(rest_).size() > 1) {
      reject("(?i:" + (folds ? pair : std::string(first_character(rest_))));
    }
  }

  void translate_escape() {
    if (at({"\\p{", "\\P{"})) return translate_property();
    const std::string_view escape = take(2);
    if (std::isalnum(static_cast<uint8_t>(escape.back())) != 0 &&
        std::string_view("dDfnrsSt").find(escape.back()) == std::string_view::npos) {
      reject(escape);
    }
    // PCRE2's \s also takes U+180E, which Unicode no longer counts as a space.
    result_ += escape == "\\s" ? "\\p{White_Space}" : escape == "\\S" ? "\\P{White_Space}" : escape;
  }

  // A general category or a script. By a script's bare name, PCRE2 means its extensions too.
  void translate_property() {
    result_ += take(3);
    const bool is_category = rest_.find('}') <= 2 && at({"C", "L", "M", "N", "P", "S", "Z"});
    if (!is_category) result_ += "sc:";
    result_ += take(std::min(rest_.find('}'), rest_.size()) + 1);
  }

  // A class within a class adds its members, as in BLOOM's pattern. To PCRE2 the inner "[" is a
  // member and the inner "]" ends the class, so both are dropped.
  void translate_in_class() {
    reject_any({"&&", "[^", "[:", "[]", "[-", "-["});
    if (open_classes_ > 1) reject_any({"-]", "]-"});
    const std::string_view byte = take(1);
    if (byte == "[") ++open_classes_;
    if (byte == "]") --open_classes_;
    if (open_classes_ == 0 || (byte != "[" && byte != "]")) result_ += byte;
  }

  void translate_outside_class() {
    reject_any({"^", "$", "}+", "}?", "{,", "(*", "[]", "[^]"});
    if (at({"(?"}) && !at({"(?:", "(?i:", "(?=", "(?!", "(?<"})) reject(rest_.substr(0, 3));
    if (at({"(?i:"}) || (caseless_groups_ > 0 && at({"("}))) ++caseless_groups_;
    if (caseless_groups_ > 0 && at({")"})) --caseless_groups_;
    if (at({"["})) open_classes_ = 1;
    result_ += take(1);
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::string result_;
  int open_classes_ = 0;
  int caseless_groups_ = 0;  // the open groups from the outermost "(?i:" inwards
};

}  // namespace

std::string to_pcre2_syntax(std::string_view pattern) {
  return PatternTranslator(pattern).run();
}

}  // namespace llmbench::engine
