#include "engine/device/cpu/sampler.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <numeric>

#include "engine/device/cpu/kernels.h"

namespace llmbench::engine::cpu {
namespace {

// The index at which the running sum of the weights passes `target`.
size_t draw(std::span<const float> weights, double target) {
  size_t chosen = 0;
  for (size_t index = 0; index < weights.size() && target >= 0; ++index) {
    if (weights[index] > 0) chosen = index;
    target -= weights[index];
  }
  return chosen;
}

std::span<const float> span_at(std::span<const float> values, size_t index) {
  values = values.subspan(index * maxima_span);
  return values.first(std::min<size_t>(maxima_span, values.size()));
}

// Reorders the values.
float kth_largest(std::vector<float>& values, int k) {
  std::ranges::nth_element(values, values.begin() + k - 1, std::greater());
  return values[k - 1];
}

}  // namespace

int32_t Sampler::sample(std::span<float> logits, const SamplingJob& job) {
  const SamplingParams& params = job.params;
  if (params.temperature < greedy_below) {
    find_maxima(logits, maxima_);
    const auto best = span_at(logits, std::ranges::max_element(maxima_) - maxima_.begin());
    return static_cast<int32_t>(&*std::ranges::max_element(best) - logits.data());
  }

  const auto copy_weights = [&] {
    values_.clear();
    for (const Candidate& candidate : candidates_) values_.push_back(candidate.weight);
  };
  double total = 0;
  if (params.top_k > 0 && params.top_k < std::ssize(logits)) {
    find_top_k(logits, params.top_k);
    if (candidates_.empty()) return 0;  // the logits are not numbers
    copy_weights();
    total = exponentiate(values_, 1 / params.temperature);
    for (size_t i = 0; i < values_.size(); ++i) candidates_[i].weight = values_[i];
  } else {
    total = exponentiate(logits, 1 / params.temperature);
    if (params.top_p >= 1) return static_cast<int32_t>(draw(logits, job.random * total));
    find_all_but_negligible(logits, total * (1 - params.top_p));
    if (candidates_.empty()) return 0;
  }
  if (params.top_p < 1) keep_heaviest(total * params.top_p);
  copy_weights();
  const double kept = std::accumulate(values_.begin(), values_.end(), 0.0);
  return candidates_[draw(values_, job.random * kept)].token;
}

void Sampler::apply_penalties(std::span<float> shard, int first_token, const Penalty& penalty,
                              const int32_t* history) {
  // Calls visit(logit, occurrences) for each distinct token that is in the shard.
  const auto for_each_distinct = [&](std::span<const int32_t> tokens, auto visit) {
    tokens_.clear();
    for (const int32_t token : tokens) {
      if (token >= first_token && token - first_token < std::ssize(shard)) tokens_.push_back(token);
    }
    std::ranges::sort(tokens_);
    for (auto run = tokens_.begin(); run != tokens_.end();) {
      const auto run_end = std::upper_bound(run, tokens_.end(), *run);
      visit(shard[*run - first_token], static_cast<float>(run_end - run));
      run = run_end;
    }
  };
  const std::span tokens(history + penalty.history_start,
                         penalty.prompt_tokens + penalty.output_tokens);
  if (penalty.repetition != 1) {
    for_each_distinct(tokens, [&](float& logit, float /*occurrences*/) {
      logit = logit > 0 ? logit / penalty.repetition : logit * penalty.repetition;
      logit = std::clamp(logit, -FLT_MAX, FLT_MAX);
    });
  }
  if (penalty.frequency != 0 || penalty.presence != 0) {
    for_each_distinct(tokens.last(penalty.output_tokens), [&](float& logit, float occurrences) {
      logit -= penalty.frequency * occurrences + penalty.presence;
    });
  }
}

// Ties with the k-th survive. It is at least the k-th of the spans' maxima, which rules out most.
void Sampler::find_top_k(std::span<const float> logits, int k) {
  find_maxima(logits, maxima_);
  values_ = maxima_;
  std::erase_if(values_, [](float value) { return std::isnan(value); });
  const float floor = k <= std::ssize(values_) ? kth_largest(values_, k) : -INFINITY;
  candidates_.clear();
  values_.clear();
  for (size_t span = 0; span < maxima_.size(); ++span) {
    if (maxima_[span] < floor) continue;
    for (const float& logit : span_at(logits, span)) {
      if (logit >= floor) {
        candidates_.push_back({logit, static_cast<int32_t>(&logit - logits.data())});
        values_.push_back(logit);
      }
    }
  }
  if (std::ssize(values_) <= k) return;
  const float kth = kth_largest(values_, k);
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.weight < kth; });
}

// Those that it leaves out weigh less than `allowance` between them.
void Sampler::find_all_but_negligible(std::span<const float> weights, double allowance) {
  const double negligible = allowance / static_cast<double>(weights.size());
  candidates_.clear();
  for (int32_t token = 0; token < std::ssize(weights); ++token) {
    if (weights[token] >= negligible) candidates_.push_back({weights[token], token});
  }
}

// Keeps the fewest that reach `mass`, and at least one. The last of them is found by halving, in
// linear time.
void Sampler::keep_heaviest(double mass) {
  const auto ranks_above = [](const Candidate& a, const Candidate& b) {
    return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
  };
  if (std::isnan(mass)) return;
  ranked_ = candidates_;
  std::span<Candidate> undecided = ranked_;
  while (undecided.size() > 1) {
    const size_t half = undecided.size() / 2;
    std::ranges::nth_element(undecided, undecided.begin() + static_cast<ptrdiff_t>(half),
                             ranks_above);
    double heavier = 0;
    for (const Candidate& candidate : undecided.first(half)) heavier += candidate.weight;
    if (heavier >= mass) {
      undecided = undecided.first(half);
    } else {
      mass -= heavier;
      undecided = undecided.subspan(half);
    }
  }
  const Candidate last = undecided.front();
  std::erase_if(candidates_, [&](const Candidate& other) { return ranks_above(last, other); });
}

}  // namespace llmbench::engine::cpu
