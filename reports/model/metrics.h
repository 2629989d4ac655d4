#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace llmbench::reports {

struct Distribution {
  int64_t count = 0;  // with no samples the other fields mean nothing
  double mean = 0;
  double min = 0;
  double p50 = 0;
  double p90 = 0;
  double p95 = 0;
  double p99 = 0;
  double max = 0;
};

struct RequestCounts {
  int64_t sent = 0;
  int64_t completed = 0;
  int64_t failed = 0;
  int64_t hung = 0;         // in flight when the watchdog ended the run
  int64_t interrupted = 0;  // in flight when the user did
};

// What one stage measured. Latencies and tokens come from completed requests only.
struct StageMetrics {
  RequestCounts requests;
  int64_t output_tokens = 0;
  double duration_s = 0;
  double output_tokens_per_s = 0;
  double requests_per_s = 0;
  Distribution ttft_ms;
  Distribution tpot_ms;
  Distribution itl_ms;
  Distribution e2e_ms;
  Distribution client_lag_ms;
};

struct Metric {
  std::string name;             // its dotted path in a stage of report.json, such as "ttft_ms.p99"
  std::optional<double> value;  // absent when there were no samples
};

// Every metric of a stage, in report order. The names do not depend on the stage.
std::vector<Metric> list_metrics(const StageMetrics& stage);

enum class Comparison { less, less_equal, greater, greater_equal, equal, not_equal };

// A condition that every stage must meet, such as `ttft_ms.p99 < 500`.
struct Gate {
  std::string metric;
  Comparison comparison = Comparison::less;
  double limit = 0;

  bool holds(double value) const;
};

std::string_view symbol(Comparison comparison);
std::optional<Comparison> comparison_from_symbol(std::string_view text);

}  // namespace llmbench::reports
