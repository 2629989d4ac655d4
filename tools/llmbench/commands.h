// Each subcommand is its arguments and a function that returns the exit code. Their options are all
// in command_line.cpp, since CLI11 is slow to compile.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/server/serve.h"
#include "harness/watch/trace_command.h"

namespace llmbench::cli {

constexpr int exit_bad_input = 2;
constexpr int exit_interrupted = 130;
constexpr int default_pairs = 10;

struct RunArguments {
  std::filesystem::path scenario;
  std::optional<std::filesystem::path> out;
  std::vector<std::string> overrides;
  int repeat = 1;
};

struct CompareArguments {
  std::vector<std::filesystem::path> baselines;
  std::filesystem::path candidate;
  std::vector<std::string> tolerances;
  bool counts_only = false;
  std::string format = "text";
  std::optional<std::filesystem::path> out;
  std::optional<int> pairs;
  std::vector<std::string> overrides;  // of both sides, before each side's own
  std::vector<std::string> baseline_overrides;
  std::vector<std::string> candidate_overrides;
};

struct ReadArguments {
  std::vector<std::filesystem::path> paths;
  std::string format = "text";
  std::optional<int> job;  // from 1
};

struct SnapshotArguments {
  int pid = 0;
  std::optional<std::filesystem::path> out;
};

struct EnvArguments {
  std::optional<std::filesystem::path> out;
  std::string format = "shell";
  harness::Tracing tracing = harness::production_tracing;
};

struct MinimizeArguments {
  std::filesystem::path scenario;
  std::optional<std::filesystem::path> out;
  std::vector<std::string> overrides;
  std::chrono::nanoseconds budget = std::chrono::minutes(30);
  int confirmations = 5;
};

struct DoctorArguments {
  std::string format = "text";
  int ranks = 2;
  std::chrono::nanoseconds timeout = std::chrono::seconds(30);
};

int run(const RunArguments& arguments);
int compare(const CompareArguments& arguments);
int minimize(const MinimizeArguments& arguments);
int trace(const harness::TraceOptions& options);
int env(const EnvArguments& arguments);
int snapshot(const SnapshotArguments& arguments);
int analyze(const ReadArguments& arguments);
int dump(const ReadArguments& arguments);
int serve(engine::ServeOptions options);
int doctor(const DoctorArguments& arguments);

}  // namespace llmbench::cli
