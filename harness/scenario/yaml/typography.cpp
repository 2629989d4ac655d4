#include "harness/scenario/yaml/typography.h"

#include <array>
#include <cstdint>

#include <fmt/core.h>

#include "harness/scenario/yaml/encoding.h"

namespace llmbench::harness::yaml {
namespace {

struct Family {
  std::u32string_view members;
  std::string_view name;
  std::string_view remedy;
  bool fits_inside_words = false;  // as an apostrophe or a dash does
};

constexpr std::array families{
    Family{U"\u00A0\u2007\u202F", "non-breaking space", "use an ordinary space"},
    Family{U"\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2008\u2009\u200A\u205F\u3000",
           "typographic space", "use an ordinary space"},
    Family{U"\u00AD\u200B\u200E\u200F\u2028\u2029\u2060\uFEFF", "invisible character", "delete it"},
    Family{U"\u201C\u201D\u201E\u00AB\u00BB\u2018\u201A", "curly quote", "use \" or '"},
    Family{U"\u2019", "curly quote", "use \" or '", true},
    Family{U"\u2010\u2011\u2013\u2014\u2212", "typographic dash", "use - or --", true},
    Family{U"\uFF1A", "full-width colon", "use : and a space"},
    Family{U"\uFF0C", "full-width comma", "use ,"},
};

}  // namespace

std::optional<Lookalike> find_lookalike(std::string_view text) {
  for (bool starts_word = true; !text.empty();) {
    const auto rest = text;
    const auto character = take_character(text);
    if (!character) break;
    for (const Family& family : families) {
      if (family.members.find(*character) == std::u32string_view::npos) continue;
      if (family.fits_inside_words && !starts_word) continue;
      return Lookalike{rest.substr(0, rest.size() - text.size()),
                       fmt::format("{} (U+{:04X}); {}, or put the value in straight quotes if it "
                                   "is meant",
                                   family.name, static_cast<uint32_t>(*character), family.remedy)};
    }
    starts_word = *character == ' ';
  }
  return std::nullopt;
}

}  // namespace llmbench::harness::yaml
