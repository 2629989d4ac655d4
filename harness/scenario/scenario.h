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

#include "reports/model/metrics.h"

namespace llmbench::harness {

using Duration = std::chrono::nanoseconds;

// The reference engine. Each field is the `llmbench serve` flag of the same name.
struct EngineServer {
  std::string model = "builtin:tiny";
  int tp = 1;
  std::string device = "auto";
  std::optional<std::string> fault;
  std::optional<int> max_num_seqs;
  std::optional<int> max_num_batched_tokens;
  std::optional<int> max_num_queued_reqs;
  std::optional<int> max_model_len;
  std::optional<int> kv_blocks;
};

// Any program. "{port}" in its arguments, its environment and its url stands for a free port.
struct CommandServer {
  std::vector<std::string> argv;
  std::string url = "http://127.0.0.1:{port}";
};

// A server that already runs.
struct RunningServer {
  std::string url;
};

struct Server {
  std::variant<EngineServer, CommandServer, RunningServer> kind;
  std::map<std::string, std::string> env;
  Duration startup_timeout = std::chrono::minutes(10);
};

enum class ApiKind { openai_chat, openai_completions };

struct Api {
  ApiKind kind = ApiKind::openai_chat;
  std::optional<std::string> model;  // by default, the first that the server lists
};

// Drawn uniformly, both ends included.
struct LengthRange {
  int min = 0;
  int max = 0;
};

struct Workload {
  LengthRange prompt_tokens{64, 64};
  LengthRange output_tokens{32, 32};
  std::string params_json = "{}";  // an object, merged into every request body
  uint64_t seed = 0;
};

// Each of `concurrency` users sends its next request when its last one ends.
struct ClosedLoop {
  int concurrency = 1;
};

enum class Arrival { poisson, constant };

// Requests are sent on a schedule, whatever the server does.
struct OpenLoop {
  double rate_per_s = 1;
  Arrival arrival = Arrival::poisson;
};

// A stage stops sending at whichever limit comes first. At least one is set.
struct Stage {
  std::variant<ClosedLoop, OpenLoop> load;
  std::optional<int64_t> requests;
  std::optional<Duration> duration;
};

enum class Tracing { off, ring, keep_all };

struct Scenario {
  std::string name;  // by default, the file's name without its extension
  Server server;
  Api api;
  Workload workload;
  std::vector<Stage> stages;
  Duration stall = std::chrono::seconds(10);  // watchdog.stall
  std::vector<reports::Gate> gates;
  Tracing tracing = Tracing::ring;

  // The document with the overrides applied and the values under server.env masked.
  std::string resolved_yaml;
};

// `overrides` are KEY=VALUE with dotted keys. Both functions throw std::runtime_error with a
// message of the form "FILE:LINE:COLUMN: cause", or "--set KEY=VALUE: cause".
Scenario load_scenario(const std::filesystem::path& file,
                       const std::vector<std::string>& overrides = {});
Scenario parse_scenario(std::string_view bytes, const std::filesystem::path& file,
                        const std::vector<std::string>& overrides = {});

}  // namespace llmbench::harness
