#include <iostream>
#include <sstream>

#include <CLI/CLI.hpp>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "reports/render/plain_text.h"
#include "tools/llmbench/command_line.h"
#include "tools/llmbench/commands.h"
#include "tools/llmbench/completion.h"
#include "tools/llmbench/version.h"

namespace llmbench::cli {
namespace {

Flags flags_of(const CLI::App& command) {
  Flags flags;
  for (const CLI::Option* option : command.get_options()) {
    FlagShape shape{.takes_value = option->get_items_expected_max() > 0};
    // As --help shows it: TEXT:{text,json}
    const std::string type = option->get_type_name();
    if (const size_t brace = type.find('{'); brace != std::string::npos) {
      std::istringstream choices(type.substr(brace + 1, type.rfind('}') - brace - 1));
      for (std::string choice; std::getline(choices, choice, ',');) shape.choices.push_back(choice);
    }
    for (const std::string& name : option->get_lnames()) flags["--" + name] = shape;
  }
  return flags;
}

int print_completions(const CLI::App& app, const std::vector<std::string>& words) {
  Grammar grammar{{"", flags_of(app)}};
  for (const CLI::App* command : app.get_subcommands({}))
    grammar[command->get_name()] = flags_of(*command);
  for (const std::string& candidate : complete(grammar, words)) std::cout << candidate << '\n';
  return 0;
}

int parse_and_act(int argc, char** argv) {
  CLI::App app("Benchmarks tensor-parallel LLM servers, and explains why they hang.", "llmbench");
  app.set_version_flag("--version", describe_build());
  app.footer(
      "Exit codes: 0 pass, 1 regression, 2 bad input, 3 fault, 4 inconclusive, 130 interrupted.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(0, 1);
  Action action = [&] {
    std::cerr << app.help();
    return exit_bad_input;
  };
  // A traced command is taken as it is. The parser would split an argument such as "[a,b]".
  char** const end = argv + argc;
  const bool tracing = argc > 1 && argv[1] == std::string_view("trace");
  char** const dashes = tracing ? std::find(argv, end, std::string_view("--")) : end;
  add_subcommands(app, action, {dashes == end ? end : dashes + 1, end});
  if (argc > 1 && argv[1] == std::string_view("__complete"))
    return print_completions(app, {argv + 2, end});
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_bad_input;
  }
  const int code = action();
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return code;
}

}  // namespace
}  // namespace llmbench::cli

int main(int argc, char** argv) {
  try {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("llmbench"));
    spdlog::set_pattern("%T.%e llmbench %l: %v");
    return llmbench::cli::parse_and_act(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "llmbench: " << llmbench::reports::shown_lines(error.what()) << '\n';
    return llmbench::cli::exit_bad_input;
  }
}
