#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace llmbench::harness {

// Splits a command as a POSIX shell does, honouring quotes, backslashes and comments, but expands
// nothing. Throws std::invalid_argument for an open quote, and for syntax that needs a real shell.
std::vector<std::string> split_shell_words(std::string_view command);

}  // namespace llmbench::harness
