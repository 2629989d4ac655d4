#include "reports/diagnose/performance.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace llmbench::reports {
namespace {

constexpr size_t most_error_messages = 5;

double milliseconds(int64_t nanoseconds) {
  return static_cast<double>(nanoseconds) / 1e6;
}

// Gathers one stage's samples. The definitions are vLLM's; docs/metrics.md gives them.
class StageSamples {
 public:
  void add(const RequestRecord& request) {
    ++counts_.sent;
    lag_.push_back(milliseconds(request.sent_ns - request.scheduled_ns));
    switch (request.outcome) {
      case Outcome::completed:
        return add_completed(request);
      case Outcome::failed:
        ++counts_.failed;
        ++errors_[request.error];
        break;
      case Outcome::hung:
        ++counts_.hung;
        break;
      case Outcome::interrupted:
        ++counts_.interrupted;
    }
  }

  StageResult finish(const StagePlan& plan, const StageSpan& span) && {
    // A stage that was cut short is measured to its last completion, without the wait that
    // followed.
    const int64_t end_ns = span.ended_ns.value_or(std::max(last_end_ns_, span.started_ns));
    const double duration_s = milliseconds(end_ns - span.started_ns) / 1e3;
    const auto per_second = [&](int64_t count) {
      return duration_s > 0 ? static_cast<double>(count) / duration_s : 0;
    };
    StageResult result{
        plan,
        span.ended_ns.has_value(),
        {counts_, output_tokens_, duration_s, per_second(output_tokens_),
         per_second(counts_.completed), summarize(std::move(ttft_)), summarize(std::move(tpot_)),
         summarize(std::move(itl_)), summarize(std::move(e2e_)), summarize(std::move(lag_))}};
    for (const auto& [message, count] : errors_) result.errors.push_back({message, count});
    std::ranges::stable_sort(result.errors, std::greater(), &ErrorCount::count);
    result.errors.resize(std::min(result.errors.size(), most_error_messages));
    return result;
  }

 private:
  void add_completed(const RequestRecord& request) {
    ++counts_.completed;
    last_end_ns_ = std::max(last_end_ns_, request.ended_ns);
    output_tokens_ += request.output_tokens;
    const std::vector<int64_t>& tokens = request.token_ns;
    e2e_.push_back(
        milliseconds((tokens.empty() ? request.ended_ns : tokens.back()) - request.sent_ns));
    if (tokens.empty()) return;
    ttft_.push_back(milliseconds(tokens.front() - request.sent_ns));
    for (size_t i = 1; i < tokens.size(); ++i)
      itl_.push_back(milliseconds(tokens[i] - tokens[i - 1]));
    if (request.output_tokens > 1) {
      tpot_.push_back(milliseconds(tokens.back() - tokens.front()) /
                      static_cast<double>(request.output_tokens - 1));
    }
  }

  RequestCounts counts_;
  int64_t output_tokens_ = 0;
  int64_t last_end_ns_ = 0;
  std::vector<double> ttft_, tpot_, itl_, e2e_, lag_;
  std::map<std::string, int64_t> errors_;
};

}  // namespace

Distribution summarize(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::ranges::sort(samples);
  const auto percentile = [&](double share) {
    const double position = share * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<size_t>(position);
    return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                     position - static_cast<double>(below));
  };
  return {.count = std::ssize(samples),
          .mean = std::accumulate(samples.begin(), samples.end(), 0.0) /
                  static_cast<double>(samples.size()),
          .min = samples.front(),
          .p50 = percentile(0.50),
          .p90 = percentile(0.90),
          .p95 = percentile(0.95),
          .p99 = percentile(0.99),
          .max = samples.back()};
}

std::vector<StageResult> measure_stages(const Run& run) {
  std::vector<StageSamples> samples(run.stages.size());
  for (const RequestRecord& request : run.requests) samples.at(request.stage).add(request);
  std::vector<StageResult> results;
  results.reserve(samples.size());
  for (size_t stage = 0; stage < samples.size(); ++stage) {
    results.push_back(
        std::move(samples[stage]).finish(run.manifest.stages.at(stage), run.stages[stage]));
  }
  return results;
}

std::vector<GateResult> check_gates(std::vector<Gate> gates, std::span<const StageResult> stages) {
  const Gate no_failures{"requests.failed", Comparison::equal, 0};
  if (std::ranges::count(gates, no_failures.metric, &Gate::metric) == 0)
    gates.push_back(no_failures);

  std::vector<GateResult> results;
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    if (!stages[stage].finished) continue;
    const std::vector<Metric> metrics = list_metrics(stages[stage].metrics);
    for (const Gate& gate : gates) {
      const auto metric = std::ranges::find(metrics, gate.metric, &Metric::name);
      const auto value = metric != metrics.end() ? metric->value : std::nullopt;
      results.push_back({gate, stage, value, value && gate.holds(*value)});
    }
  }
  return results;
}

}  // namespace llmbench::reports
