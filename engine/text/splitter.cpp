#include "engine/text/splitter.h"

#include <cstdint>
#include <stdexcept>
#include <string>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>

#include "engine/text/oniguruma.h"

namespace llmbench::engine {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string describe(int error) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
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
