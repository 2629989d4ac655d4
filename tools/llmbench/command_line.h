#pragma once

#include <functional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

namespace llmbench::cli {

// Returns the exit code.
using Action = std::function<int()>;

// Declares every subcommand and its options. Parsing then sets `action` to the one that was chosen.
// `traced` is what follows "--" in `llmbench trace`, which the parser must not be given.
void add_subcommands(CLI::App& app, Action& action, const std::vector<std::string>& traced);

}  // namespace llmbench::cli
