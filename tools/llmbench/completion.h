// What the scripts in completions/ ask the program, so that they need know none of its flags.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace llmbench::cli {

struct FlagShape {
  bool takes_value = false;
  std::vector<std::string> choices;
};

using Flags = std::map<std::string, FlagShape>;

// By subcommand. Those of llmbench itself are under "".
using Grammar = std::map<std::string, Flags>;

// `words` are those after "llmbench", up to the one being typed, which may be empty. With no
// candidates, the shell offers files.
std::vector<std::string> complete(const Grammar& grammar, std::span<const std::string> words);

}  // namespace llmbench::cli
