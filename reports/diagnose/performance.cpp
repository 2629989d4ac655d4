#include "reports/diagnose/performance.h"

#include <algorithm>
#include <map>

#include "reports/diagnose/load_doubts.h"
#include "reports/diagnose/seconds.h"

namespace llmbench::reports {
namespace {

constexpr size_t most_messages_of_a_kind = 5;
constexpr size_t most_messages_counted = 1000;
constexpr size_t longest_timeline = 120;

// As in vLLM, a reply too short to have a TPOT meets that target. One that did not stream had its
// first token at its end.
bool is_good(const RequestRecord& request, const LatencyTargets& targets) {
  const auto within = [](double value, std::optional<double> limit) {
    return !limit || value <= *limit;
  };
  return within(request.ttft_ms().value_or(request.e2e_ms()), targets.ttft_ms) &&
         within(request.tpot_ms().value_or(0), targets.tpot_ms) &&
         within(request.e2e_ms(), targets.e2e_ms);
}

// Gathers one stage's samples. The definitions are vLLM's; docs/metrics.md gives them.
class StageSamples {
 public:
  explicit StageSamples(const LatencyTargets& targets) : targets_(targets) {}

  void add(const RequestRecord& request) {
    RequestCounts& counts = metrics_.requests;
    ++counts.sent;
    lag_.add(request.lag_ms());
    switch (request.outcome) {
      case Outcome::completed:
        ++counts.completed;
        return add_completed(request);
      case Outcome::failed:
        ++counts.failed;
        return add_failed(request);
      case Outcome::hung:
        ++counts.hung;
        break;
      case Outcome::interrupted:
        ++counts.interrupted;
        break;
      case Outcome::cancelled:
        ++counts.cancelled;
    }
  }

  StageResult finish(const StageSpan& span) const {
    StageResult result{span.plan, span.ended_ns.has_value(), metrics_, list_errors()};
    StageMetrics& metrics = result.metrics;
    // A stage that was cut short is measured to its last completion, without the wait that
    // followed.
    const int64_t end_ns = span.ended_ns.value_or(std::max(last_end_ns_, span.started_ns));
    metrics.duration_s = seconds(end_ns - span.started_ns);
    const auto per_second = [&](auto amount) {
      return metrics.duration_s > 0 ? static_cast<double>(amount) / metrics.duration_s : 0;
    };
    metrics.output_tokens_per_s = per_second(metrics.output_tokens);
    metrics.requests_per_s = per_second(metrics.requests.completed);
    if (span.ended_ns) metrics.client_busy = per_second(seconds(span.client_cpu_ns));
    if (const int64_t awaited = metrics.requests.sent - metrics.requests.cancelled;
        targets_.any() && awaited > 0) {
      metrics.good_requests_per_s = per_second(good_);
      metrics.good_share = static_cast<double>(good_) / static_cast<double>(awaited);
    }
    metrics.ttft_ms = ttft_.summarize();
    metrics.tpot_ms = tpot_.summarize();
    metrics.itl_ms = span.token_gaps_ms.summarize();
    metrics.e2e_ms = e2e_.summarize();
    metrics.scheduled_ttft_ms = scheduled_ttft_.summarize();
    metrics.scheduled_e2e_ms = scheduled_e2e_.summarize();
    metrics.prompt_length = prompt_length_.summarize();
    metrics.output_length = output_length_.summarize();
    metrics.client_lag_ms = lag_.summarize();
    metrics.read_lag_ms = read_lag_.summarize();
    return result;
  }

 private:
  void add_completed(const RequestRecord& request) {
    last_end_ns_ = std::max(last_end_ns_, request.ended_ns);
    metrics_.prompt_tokens += request.prompt_tokens;
    metrics_.output_tokens += request.output_tokens;
    if (is_good(request, targets_)) ++good_;
    if (request.prompt_tokens > 0) prompt_length_.add(static_cast<double>(request.prompt_tokens));
    output_length_.add(static_cast<double>(request.output_tokens));
    read_lag_.add(seconds(request.read_lag_ns) * 1e3);
    e2e_.add(request.e2e_ms());
    scheduled_e2e_.add(request.lag_ms() + request.e2e_ms());
    if (const auto ttft = request.ttft_ms()) {
      ttft_.add(*ttft);
      scheduled_ttft_.add(request.lag_ms() + *ttft);
    }
    if (const auto tpot = request.tpot_ms()) tpot_.add(*tpot);
  }

  void add_failed(const RequestRecord& request) {
    const auto kind = static_cast<size_t>(request.failure);
    ++metrics_.failures.at(kind);
    auto& messages = messages_.at(kind);
    if (messages.size() < most_messages_counted || messages.contains(request.error))
      ++messages[request.error];
  }

  std::vector<ErrorCount> list_errors() const {
    std::vector<ErrorCount> errors;
    for (size_t kind = 0; kind < messages_.size(); ++kind) {
      const auto before = std::ssize(errors);
      for (const auto& [message, count] : messages_.at(kind))
        errors.push_back({message, count, static_cast<FailureKind>(kind)});
      std::ranges::stable_sort(errors.begin() + before, errors.end(), std::greater(),
                               &ErrorCount::count);
      errors.resize(std::min(errors.size(), before + most_messages_of_a_kind));
    }
    std::ranges::stable_sort(errors, std::greater(), &ErrorCount::count);
    return errors;
  }

  LatencyTargets targets_;
  StageMetrics metrics_;  // its counts
  int64_t good_ = 0;
  int64_t last_end_ns_ = 0;
  Samples ttft_, tpot_, e2e_, scheduled_ttft_, scheduled_e2e_;
  Samples prompt_length_, output_length_, lag_, read_lag_;
  std::array<std::map<std::string, int64_t>, failure_kind_names.size()> messages_;
};

// `all` is in order of time. Counters grow from the last reading before the stage.
void add_server_metrics(std::span<const ServerReading> all, const StageSpan& span,
                        StageResult& result) {
  const auto after = [&](int64_t time_ns) {
    return std::ranges::upper_bound(all, time_ns, {}, &ServerReading::time_ns);
  };
  const auto first = after(span.started_ns);
  const std::span during(first, std::max(first, after(span.ended_ns.value_or(INT64_MAX))));
  if (during.empty()) return;
  using Field = std::optional<double> ServerReading::*;
  const auto level = [&](Field field) {
    Samples samples;
    for (const ServerReading& reading : during) {
      if (reading.*field) samples.add(*(reading.*field));
    }
    return samples.summarize();
  };
  const auto growth = [&](Field field) -> std::optional<double> {
    const auto from = (first == all.begin() ? *first : first[-1]).*field;
    const auto to = during.back().*field;
    return from && to >= from ? std::optional(*to - *from) : std::nullopt;
  };
  ServerMetrics& server = result.metrics.server;
  server = {level(&ServerReading::waiting), level(&ServerReading::running),
            level(&ServerReading::kv_cache_usage), growth(&ServerReading::preemptions)};
  const auto hits = growth(&ServerReading::prefix_cache_hits);
  if (const auto queries = growth(&ServerReading::prefix_cache_queries); hits && queries > 0)
    server.prefix_cache_hit_rate = *hits / *queries;

  const size_t stride = (during.size() + longest_timeline - 1) / longest_timeline;
  for (size_t at = 0; at < during.size(); at += stride)
    result.server_timeline.emplace_back(during[at]).time_ns -= span.started_ns;
}

// Even though llmbench could not keep up, which spoils times and rates.
bool is_missed_by_the_server(const Gate& gate, const StageMetrics& metrics) {
  if (gate.metric.starts_with("failures.")) return true;
  const int64_t unsent = metrics.failures[static_cast<size_t>(FailureKind::client)];
  return gate.metric == "requests.failed" &&
         !gate.holds(static_cast<double>(metrics.requests.failed - unsent));
}

double load_of(const StagePlan& plan) {
  return plan.rate_per_s.value_or(plan.concurrency.value_or(0));
}

}  // namespace

std::vector<StageResult> measure_stages(const Run& run) {
  std::vector samples(run.stages.size(), StageSamples(run.manifest.goodput));
  for (const RequestRecord& request : run.requests) samples.at(request.stage).add(request);
  std::vector<StageResult> results;
  for (size_t stage = 0; stage < samples.size(); ++stage) {
    const StageSpan& span = run.stages[stage];
    add_server_metrics(run.server_readings, span,
                       results.emplace_back(samples[stage].finish(span)));
  }
  return results;
}

std::vector<GateResult> check_gates(const std::vector<Gate>& gates,
                                    std::span<const StageResult> stages) {
  const Gate no_failures{"requests.failed", Comparison::equal, 0};
  std::vector<GateResult> results;
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    const StagePlan& plan = stages[stage].plan;
    if (!stages[stage].finished || plan.role == StageRole::warmup) continue;
    std::vector<Gate> applying = gates;
    applying.insert(applying.end(), plan.gates.begin(), plan.gates.end());
    if (std::ranges::count(applying, no_failures.metric, &Gate::metric) == 0)
      applying.push_back(no_failures);
    const std::vector<Metric> metrics = list_metrics(stages[stage].metrics);
    for (const Gate& gate : applying) {
      const auto metric = std::ranges::find(metrics, gate.metric, &Metric::name);
      const auto value = metric != metrics.end() ? metric->value : std::nullopt;
      results.push_back({gate, stage, value, value && gate.holds(*value)});
    }
  }
  return results;
}

std::vector<SearchResult> conclude_searches(std::span<const StageResult> stages,
                                            std::span<const GateResult> gates) {
  std::vector<bool> passed(stages.size(), true);
  for (const GateResult& result : gates)
    passed[result.stage] = passed[result.stage] && result.passed;
  std::vector<SearchResult> searches;
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    const StagePlan& plan = stages[stage].plan;
    if (plan.role != StageRole::trial) continue;
    if (searches.empty() || searches.back().source != plan.source) {
      if (!stages[stage].finished) continue;
      searches.push_back({.source = plan.source, .at_upper_bound = true});
    }
    SearchResult& search = searches.back();
    if (!passed[stage] || !stages[stage].finished) {
      search.at_upper_bound = false;
    } else if (!search.stage || load_of(plan) > load_of(stages[*search.stage].plan)) {
      search.stage = stage;
    }
  }
  return searches;
}

bool misses_a_gate(const Report& report) {
  return std::ranges::any_of(report.gates, [&](const GateResult& result) {
    if (!result.value || result.passed) return false;
    const StageResult& stage = report.stages[result.stage];
    if (describe_bottleneck(stage) && !is_missed_by_the_server(result.gate, stage.metrics))
      return false;
    const StagePlan& plan = stage.plan;
    return plan.role != StageRole::trial ||
           !std::ranges::find(report.searches, plan.source, &SearchResult::source)->stage;
  });
}

}  // namespace llmbench::reports
