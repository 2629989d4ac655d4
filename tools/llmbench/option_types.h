// Kinds of option that CLI11 lacks, or would parse wrongly.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "harness/scenario/byte_size.h"
#include "harness/scenario/duration.h"

namespace llmbench::cli {

inline void add_duration(CLI::App& command, const std::string& flag,
                         std::chrono::nanoseconds& target, const std::string& help) {
  const auto parse = [flag, &target](const std::string& text) {
    try {
      target = harness::parse_duration(text);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(flag, error.what());
    }
    if (target.count() == 0) throw CLI::ValidationError(flag, "must be more than zero");
  };
  command.add_option_function<std::string>(flag, parse, help)
      ->type_name("TIME")
      ->default_str(fmt::format("{:g}s", std::chrono::duration<double>(target).count()));
}

inline void add_repeatable(CLI::App& command, const char* flag, const char* form,
                           std::vector<std::string>& target, const std::string& help) {
  command.add_option(flag, target, help + "; may be repeated")
      ->type_name(form)
      ->default_str("")
      ->allow_extra_args(false);
}

inline void add_size(CLI::App& command, const std::string& flag, std::optional<uint64_t>& target,
                     const std::string& help) {
  const auto parse = [flag, &target](const std::string& text) {
    try {
      target = harness::parse_byte_size(text);
    } catch (const std::invalid_argument& expected) {
      throw CLI::ValidationError(flag, std::string("expected ") + expected.what());
    }
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("SIZE");
}

// The parser would cut a path at its first space.
template <typename Path>
CLI::Option* add_path(CLI::App& command, const char* name, Path& target, const char* help) {
  return command.add_option_function<std::string>(
      name, [&target](const std::string& path) { target = path; }, help);
}

inline void add_switch(CLI::App& command, const char* flag, const char* off, const char* on,
                       bool& target, const char* help) {
  command
      .add_option_function<std::string>(
          flag, [on, &target](const std::string& value) { target = value == on; }, help)
      ->check(CLI::IsMember({off, on}))
      ->default_str(target ? on : off);
}

}  // namespace llmbench::cli
