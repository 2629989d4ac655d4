#include "reports/model/metrics.h"

#include <algorithm>
#include <array>

namespace llmbench::reports {
namespace {

constexpr std::array<std::string_view, 6> symbols{"<", "<=", ">", ">=", "==", "!="};

void list_distribution(const std::string& name, const Distribution& samples,
                       std::vector<Metric>& metrics) {
  for (auto [field, value] : {std::pair{".mean", samples.mean},
                              {".min", samples.min},
                              {".p50", samples.p50},
                              {".p90", samples.p90},
                              {".p95", samples.p95},
                              {".p99", samples.p99},
                              {".max", samples.max}}) {
    metrics.push_back({name + field, samples.count > 0 ? std::optional(value) : std::nullopt});
  }
}

}  // namespace

std::vector<Metric> list_metrics(const StageMetrics& stage) {
  std::vector<Metric> metrics{
      {"requests.sent", stage.requests.sent},
      {"requests.completed", stage.requests.completed},
      {"requests.failed", stage.requests.failed},
      {"requests.hung", stage.requests.hung},
      {"requests.interrupted", stage.requests.interrupted},
      {"output_tokens", stage.output_tokens},
      {"duration_s", stage.duration_s},
      {"output_tokens_per_s", stage.output_tokens_per_s},
      {"requests_per_s", stage.requests_per_s},
  };
  list_distribution("ttft_ms", stage.ttft_ms, metrics);
  list_distribution("tpot_ms", stage.tpot_ms, metrics);
  list_distribution("itl_ms", stage.itl_ms, metrics);
  list_distribution("e2e_ms", stage.e2e_ms, metrics);
  list_distribution("client_lag_ms", stage.client_lag_ms, metrics);
  return metrics;
}

bool Gate::holds(double value) const {
  switch (comparison) {
    case Comparison::less:
      return value < limit;
    case Comparison::less_equal:
      return value <= limit;
    case Comparison::greater:
      return value > limit;
    case Comparison::greater_equal:
      return value >= limit;
    case Comparison::equal:
      return value == limit;
    case Comparison::not_equal:
      return value != limit;
  }
  return false;
}

std::string_view symbol(Comparison comparison) {
  return symbols.at(static_cast<size_t>(comparison));
}

std::optional<Comparison> comparison_from_symbol(std::string_view text) {
  const auto* found = std::ranges::find(symbols, text);
  if (found == symbols.end()) return std::nullopt;
  return static_cast<Comparison>(found - symbols.begin());
}

}  // namespace llmbench::reports
