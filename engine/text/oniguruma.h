#pragma once

#include <string>
#include <string_view>

namespace llmbench::engine {

// Rewrites a regular expression from Oniguruma's syntax, which tokenizer.json uses, into PCRE2's.
// Throws std::runtime_error that names a construct to which PCRE2 cannot give the same meaning.
std::string to_pcre2_syntax(std::string_view pattern);

}  // namespace llmbench::engine
