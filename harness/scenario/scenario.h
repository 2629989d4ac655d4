#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "harness/scenario/api_spec.h"
#include "harness/scenario/load_spec.h"
#include "harness/scenario/tracing.h"
#include "reports/model/metrics.h"

namespace llmbench::harness {

// The reference engine. Each field is the `llmbench serve` flag of the same name.
struct EngineServer {
  std::string model = "builtin:tiny";
  int tp = 1;
  std::string device = "auto";
  std::optional<std::string> dtype;
  bool cuda_graphs = true;
  bool share_gpu = false;
  std::optional<std::string> fault;
  std::optional<int> max_num_seqs;
  std::optional<int> max_num_batched_tokens;
  std::optional<int> max_num_queued_reqs;
  std::optional<int> max_model_len;
  std::optional<int> kv_blocks;
  std::optional<int> resident_kv_blocks;
  std::optional<int> max_prefill_tokens;
  std::optional<int> threads;
  bool prefix_caching = true;
};

// Any program. Its arguments, its environment and its url may hold placeholders.
struct CommandServer {
  std::vector<std::string> argv;
  std::string url = "http://127.0.0.1:{port}";
};

// A server that already runs.
struct RunningServer {
  std::string url;
  // Its launcher or any of its ranks, as a number or in a file.
  std::variant<std::monostate, int, std::filesystem::path> pid;
  std::optional<std::filesystem::path> traces;  // where its ranks write theirs
  std::vector<std::filesystem::path> logs;
  std::vector<std::string> restart;  // a command
};

// Ways to tell that a server can take requests.
struct ReadyAtPath {
  std::string path;
  std::optional<int> status;  // by default, any success
};
struct ReadyAtPort {
  std::optional<uint16_t> port;  // by default, the url's
};
struct ReadyAtLog {
  std::string text;
};
using ReadySign = std::variant<ReadyAtPath, ReadyAtPort, ReadyAtLog>;

struct Server {
  std::variant<EngineServer, CommandServer, RunningServer> kind;
  std::map<std::string, std::string> env;
  Duration startup_timeout = std::chrono::minutes(10);
  std::optional<ReadySign> ready;     // by default, what suits the API
  std::optional<uint64_t> shm_bytes;  // of a /dev/shm of its own
};

struct Scenario {
  std::string name;              // by default, the file's name without its extension
  std::filesystem::path folder;  // of the file; absolute
  Server server;
  Api api;
  Workload workload;
  std::vector<Stage> stages;
  Duration stall = std::chrono::seconds(10);  // watchdog.stall
  std::vector<reports::Gate> gates;
  reports::LatencyTargets goodput;
  std::optional<Tracing> tracing = Tracing{};  // empty if it is off
  bool save_text = false;                      // of prompts and replies, in the run folder

  // The document with the overrides applied and the values under server.env and api.headers
  // masked.
  std::string resolved_yaml;
};

// `overrides` are KEY=VALUE with dotted keys. Both functions throw std::runtime_error with a
// message of the form "FILE:LINE:COLUMN: cause", or "--set KEY=VALUE: cause".
Scenario load_scenario(const std::filesystem::path& file,
                       const std::vector<std::string>& overrides = {});
Scenario parse_scenario(std::string_view bytes, const std::filesystem::path& file,
                        const std::vector<std::string>& overrides = {});

}  // namespace llmbench::harness
