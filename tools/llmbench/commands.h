// Each subcommand is its arguments and a function that returns the exit code. main.cpp alone parses
// the command line, since CLI11 is slow to compile.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/server/serve.h"
#include "harness/run/trace_command.h"

namespace llmbench::cli {

constexpr int exit_bad_input = 2;
constexpr int exit_interrupted = 130;

struct RunArguments {
  std::filesystem::path scenario;
  std::optional<std::filesystem::path> out;
  std::vector<std::string> overrides;
};

struct ReadArguments {
  std::vector<std::filesystem::path> paths;
  std::string format = "text";
};

struct SnapshotArguments {
  int pid = 0;
  std::optional<std::filesystem::path> out;
};

int run(const RunArguments& arguments);
int trace(const harness::TraceOptions& options);
int snapshot(const SnapshotArguments& arguments);
int analyze(const ReadArguments& arguments);
int dump(const ReadArguments& arguments);
int serve(engine::ServeOptions options);

}  // namespace llmbench::cli
