// What a scenario sends, and when.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "reports/model/metrics.h"

namespace llmbench::harness {

using Duration = std::chrono::nanoseconds;

constexpr double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// Drawn uniformly, both ends included.
template <typename T>
struct Range {
  T min{};
  T max{};
};
using LengthRange = Range<int>;

// Stands before each prompt, which belongs to one of the groups.
struct SharedPrefix {
  int tokens = 0;
  int groups = 1;
};

struct Cancellation {
  double share = 0;
  std::optional<LengthRange> after_tokens;  // by default, anywhere in the reply
};

// One part of a mix. What it leaves out is the workload's.
struct RequestKind {
  double weight = 1;
  std::string params_json = "{}";
  std::optional<LengthRange> prompt_tokens;
  std::optional<LengthRange> output_tokens;
};

// A parameter that takes a new value in each request.
struct DrawnParameter {
  using Choices = std::vector<std::string>;  // as JSON

  std::string name;  // dotted, if it lies inside a map
  std::variant<Choices, Range<int64_t>, Range<double>> values;
};

struct Workload {
  LengthRange prompt_tokens{64, 64};
  LengthRange output_tokens{32, 32};
  std::string params_json = "{}";  // an object, merged into every request body
  uint64_t seed = 0;
  std::optional<std::string> tokenizer;
  std::optional<std::string> dataset;  // a file
  bool output_tokens_given = false;    // and so outrank a dataset's
  SharedPrefix shared_prefix;
  std::optional<LengthRange> turns;  // by default one, or all that a dataset has
  Range<Duration> think_time;
  Cancellation cancel;
  std::vector<RequestKind> mix;
  std::vector<DrawnParameter> draws;
};

// Each of `concurrency` users sends its next request when its last one ends.
struct ClosedLoop {
  int concurrency = 1;
  std::optional<int> ramp_to;  // by the end of the stage's duration
};

enum class Arrival { poisson, constant, gamma };

// Chats begin on a schedule, whatever the server does.
struct OpenLoop {
  double rate_per_s = 1;
  Arrival arrival = Arrival::poisson;
  double burstiness = 1;          // the shape of gamma gaps
  std::optional<double> ramp_to;  // by the end of the stage's duration
};

// So many chats begin at once.
struct Burst {
  int size = 1;
  std::optional<Duration> every;
};

// The conversations of the stage's dataset begin at their own times.
struct Replay {
  double speed = 1;
};

// For the highest rate or concurrency that meets the gates, from the stage's own upwards.
struct Search {
  double max = 0;
  double precision = 0.05;
};

// A stage stops sending at whichever limit comes first. Only a load that ends by itself has none.
struct Stage {
  std::variant<ClosedLoop, OpenLoop, Burst, Replay> load;
  std::optional<int64_t> requests;
  std::optional<Duration> duration;
  std::string params_json = "{}";  // merged over the workload's
  Workload workload;               // the scenario's, with this stage's changes
  std::string name;
  bool warmup = false;
  std::vector<reports::Gate> gates;  // beside the scenario's
  std::optional<Search> search;      // the limits are then those of each trial
};

}  // namespace llmbench::harness
