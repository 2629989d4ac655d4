#include "engine/server/prometheus.h"

#include <algorithm>

#include <fmt/core.h>

#include "engine/device/device.h"

namespace llmbench::engine {
namespace {

class Page {
 public:
  explicit Page(std::string_view model) : labels_(R"(engine="0",model_name=")") {
    for (const char byte : model) {
      if (byte == '"' || byte == '\\' || byte == '\n') labels_ += '\\';
      labels_ += byte == '\n' ? 'n' : byte;
    }
    labels_ += '"';
  }

  void declare(std::string_view type, std::string_view name, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP vllm:{0} {1}\n# TYPE vllm:{0} {2}\n", name, help, type);
  }

  // Of the metric last declared.
  template <typename Number>
  void sample(Number value, std::string_view more_labels = {}, std::string_view suffix = {}) {
    text += fmt::format("vllm:{}{}{{{}{}}} {}\n", name_, suffix, labels_, more_labels, value);
  }

  template <typename Number>
  void single(std::string_view type, std::string_view name, std::string_view help, Number value) {
    declare(type, name, help);
    sample(value);
  }

  void histogram(std::string_view name, std::string_view help, const LatencyHistogram& latencies) {
    declare("histogram", name, help);
    int64_t count = 0;
    for (size_t bucket = 0; bucket < LatencyHistogram::upper_bounds_s.size(); ++bucket) {
      count += latencies.counts.at(bucket);
      sample(count, fmt::format(R"(,le="{:#}")", LatencyHistogram::upper_bounds_s.at(bucket)),
             "_bucket");
    }
    count += latencies.counts.back();
    sample(count, R"(,le="+Inf")", "_bucket");
    sample(latencies.sum_s, {}, "_sum");
    sample(count, {}, "_count");
  }

  std::string text;

 private:
  std::string labels_;
  std::string_view name_;
};

}  // namespace

std::string prometheus_page(const EngineStats& stats, std::string_view model) {
  Page page(model);
  page.single("gauge", "num_requests_running", "Requests in the batch.", stats.running);
  page.single("gauge", "num_requests_waiting", "Requests waiting for a place.", stats.waiting);
  page.single("gauge", "kv_cache_usage_perc", "Share of KV blocks in use, from 0 to 1.",
              stats.kv_cache_usage);
  page.declare("gauge", "cache_config_info", "The settings of the KV cache, as labels.");
  page.sample(
      1, fmt::format(R"(,block_size="{}",enable_prefix_caching="{}",num_gpu_blocks="{}")",
                     kv_block_tokens, stats.prefix_caching ? "True" : "False", stats.kv_blocks));
  page.single("counter", "prefix_cache_queries_total",
              "Prompt tokens looked for in the prefix cache.", stats.prefix_cache_queries);
  page.single("counter", "prefix_cache_hits_total", "Prompt tokens found in the prefix cache.",
              stats.prefix_cache_hits);
  page.single("gauge", "gpu_prefix_cache_hit_rate",
              "Hits over queries since the start, from 0 to 1.",
              static_cast<double>(stats.prefix_cache_hits) /
                  static_cast<double>(std::max<int64_t>(1, stats.prefix_cache_queries)));
  page.single("counter", "prompt_tokens_total", "Prompt tokens processed.", stats.prompt_tokens);
  page.single("counter", "generation_tokens_total", "Tokens generated.", stats.generated_tokens);
  page.single("counter", "num_preemptions_total", "Times that a request lost its KV blocks.",
              stats.preemptions);
  page.declare("counter", "request_success_total", "Requests that have ended, by reason.");
  page.sample(stats.stopped, R"(,finished_reason="stop")");
  page.sample(stats.reached_length, R"(,finished_reason="length")");
  page.sample(stats.aborted, R"(,finished_reason="abort")");
  page.histogram("request_queue_time_seconds", "From arrival to the first step.", stats.queue_time);
  page.histogram("time_to_first_token_seconds", "From arrival to the first token.",
                 stats.time_to_first_token);
  page.histogram("inter_token_latency_seconds", "Between a request's tokens.",
                 stats.inter_token_latency);
  page.histogram("e2e_request_latency_seconds", "From arrival to the last token.",
                 stats.end_to_end);
  return page.text;
}

}  // namespace llmbench::engine
