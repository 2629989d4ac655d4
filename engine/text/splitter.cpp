#include "engine/text/splitter.h"

#include <cctype>
#include <cstdint>
#include <stdexcept>
#include <string>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>

namespace llmbench::engine {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string describe(int error) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

// The construct at the start of `rest`, if the two dialects disagree about it; otherwise empty.
std::string_view disputed_construct(std::string_view rest, bool in_class) {
  const auto starts_with_any = [&](std::initializer_list<std::string_view> constructs) {
    for (const std::string_view construct : constructs) {
      if (rest.starts_with(construct)) return construct;
    }
    return std::string_view();
  };
  if (rest.size() > 1 && rest[0] == '\\') {
    const bool agreed = std::isalnum(static_cast<uint8_t>(rest[1])) == 0 ||
                        std::string_view("dDfnpPrsSt").find(rest[1]) != std::string_view::npos;
    return agreed ? "" : rest.substr(0, 2);
  }
  if (in_class) return starts_with_any({"[", "&&"});
  if (rest.starts_with("(?") && starts_with_any({"(?:", "(?i:", "(?=", "(?!", "(?<"}).empty()) {
    return rest.substr(0, 3);
  }
  return starts_with_any({"^", "$", "}+", "{,"});
}

std::string to_pcre2_syntax(std::string_view pattern) {
  std::string result;
  bool in_class = false;
  for (std::string_view rest = pattern; !rest.empty();) {
    if (const auto construct = disputed_construct(rest, in_class); !construct.empty()) {
      throw std::runtime_error(
          fmt::format("'{}' in Split pattern '{}' is not supported", construct, pattern));
    }
    size_t size = rest[0] == '\\' ? 2 : 1;
    if (rest.starts_with("\\p{") || rest.starts_with("\\P{")) {
      size = std::min(rest.find('}'), rest.size()) + 1;
    }
    const std::string_view atom = rest.substr(0, size);
    rest.remove_prefix(atom.size());

    if (atom == "[" || atom == "]") in_class = atom == "[";
    // PCRE2's \s also takes U+180E, which Unicode no longer counts as a space.
    result += atom == "\\s" ? "\\p{White_Space}" : atom == "\\S" ? "\\P{White_Space}" : atom;
  }
  return result;
}

}  // namespace

struct Splitter::Regex {
  Owned<pcre2_code> code;
  Owned<pcre2_match_context> limits;
};

Splitter::Splitter(std::string_view pattern) {
  const std::string source = to_pcre2_syntax(pattern);
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  Regex regex{{pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                             PCRE2_UTF | PCRE2_UCP, &error, &error_offset, nullptr),
               pcre2_code_free},
              {pcre2_match_context_create(nullptr), pcre2_match_context_free}};
  if (!regex.code) {
    throw std::runtime_error(fmt::format("Split pattern '{}': {}", pattern, describe(error)));
  }
  // Where executable memory is forbidden this fails, and matching is interpreted.
  pcre2_jit_compile(regex.code.get(), PCRE2_JIT_COMPLETE);
  // Backtracking once over a very long run of spaces would exceed the default.
  pcre2_set_match_limit(regex.limits.get(), UINT32_MAX);
  regex_ = std::make_shared<const Regex>(std::move(regex));
}

std::vector<std::string_view> Splitter::split(std::span<const std::string_view> texts) const {
  const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());

  std::vector<std::string_view> pieces;
  for (const std::string_view text : texts) {
    size_t done = 0;
    const auto cut_at = [&](size_t position) {
      if (position > done) pieces.push_back(text.substr(done, position - done));
      done = position;
    };
    while (done < text.size()) {
      // Checking the UTF-8 again for every match would take quadratic time.
      const int status = pcre2_match(regex_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                     text.size(), done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART,
                                     match.get(), regex_->limits.get());
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status < 0) throw std::invalid_argument("cannot split the text: " + describe(status));
      cut_at(bounds[0]);
      cut_at(bounds[1]);
    }
    cut_at(text.size());
  }
  return pieces;
}

}  // namespace llmbench::engine
