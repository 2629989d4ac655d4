#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

namespace llmbench::engine {

struct LatencyHistogram {
  static constexpr std::array upper_bounds_s{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08,
                                             0.1,   0.25,  0.5,  0.75, 1.0,  2.5,  5.0,
                                             7.5,   10.0,  20.0, 40.0, 80.0};

  void add(std::chrono::duration<double> latency) {
    const auto* bound = std::ranges::lower_bound(upper_bounds_s, latency.count());
    ++counts.at(bound - upper_bounds_s.begin());
    sum_s += latency.count();
  }

  std::array<int64_t, upper_bounds_s.size() + 1> counts{};  // the last has no bound
  double sum_s = 0;
};

struct EngineStats {
  int running = 0;
  int waiting = 0;
  double kv_cache_usage = 0;  // from 0 to 1
  int kv_blocks = 0;
  bool prefix_caching = false;
  // In tokens of prompts, as each is first admitted.
  int64_t prefix_cache_queries = 0;
  int64_t prefix_cache_hits = 0;
  int64_t prompt_tokens = 0;  // computed or found in the cache
  int64_t generated_tokens = 0;
  int64_t preemptions = 0;
  int64_t stopped = 0;
  int64_t reached_length = 0;
  int64_t aborted = 0;
  LatencyHistogram queue_time;
  LatencyHistogram time_to_first_token;
  LatencyHistogram inter_token_latency;
  LatencyHistogram end_to_end;
};

}  // namespace llmbench::engine
