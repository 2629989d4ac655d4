#include "engine/runtime/engine.h"

#include <algorithm>
#include <utility>

namespace llmbench::engine {
namespace {

// SplitMix64 at position `index`. Depending on nothing else, it gives a seeded request the same
// draws in any batch and after any pre-emption.
double uniform(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

SamplingJob sampling_job(const Sequence& sequence, uint64_t seed) {
  return {sequence.sampling, uniform(seed, sequence.tokens.size() - sequence.prompt_tokens)};
}

}  // namespace

Engine::Engine(Runner& runner, const Limits& limits, Tokenizer tokenizer,
               std::vector<TokenId> eos_tokens, const std::optional<Fault>& fault)
    : runner_(runner),
      limits_(limits),
      tokenizer_(std::move(tokenizer)),
      eos_tokens_(std::move(eos_tokens)),
      loses_blocks_from_(fault && fault->kind == Fault::Kind::leak_kv ? fault->request : INT64_MAX),
      scheduler_(limits) {}

void Engine::warm_up() {
  for (const int tokens : {4, 2, 1}) {
    Sequence sequence{.tokens = std::vector<int32_t>(std::min(tokens, limits_.step_tokens)),
                      .blocks = {0}};
    const Chunk chunk{&sequence, sequence.uncached()};
    const SamplingJob job{};
    runner_.step(StepPlan({&chunk, 1}), {&job, 1});
  }
}

void Engine::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    has_work_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
    run_while_busy(lock);
  }
  while (!jobs_.empty()) retire(jobs_.begin()->second);
  lock.unlock();
  runner_.dismiss_followers();
}

void Engine::run_until_idle() {
  std::unique_lock lock(mutex_);
  run_while_busy(lock);
}

void Engine::run_while_busy(std::unique_lock<std::mutex>& lock) {
  while (!stopping_ && !jobs_.empty()) {
    for (const int64_t request : std::exchange(cancelled_, {})) {
      if (const auto job = jobs_.find(request); job != jobs_.end()) {
        ++stats_.aborted;
        retire(job->second);
      }
    }
    if (!jobs_.empty()) run_step(lock);
  }
}

void Engine::stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  has_work_.notify_one();
}

std::optional<int64_t> Engine::submit(Request request, Listener listener) {
  Detokenizer detokenizer(tokenizer_, request.stop, request.prompt);
  const std::lock_guard lock(mutex_);
  const int64_t queued =
      scheduler_.is_backed_up() ? scheduler_.waiting() : std::ssize(jobs_) - limits_.sequences;
  if (stopping_ || queued >= limits_.queued) return std::nullopt;

  const Clock::time_point now = Clock::now();
  if (jobs_.empty()) last_progress_ = now;
  const int64_t number = ++requests_seen_;
  Sequence sequence{.request = number,
                    .tokens = request.prompt,
                    .prompt_tokens = static_cast<int>(request.prompt.size()),
                    .sampling = request.sampling,
                    .ignore_eos = request.ignore_eos};
  const auto entry = jobs_.emplace(number, Job{std::move(request), std::move(listener),
                                               std::move(detokenizer), std::move(sequence), now});
  scheduler_.add(entry.first->second.sequence);
  has_work_.notify_one();
  return number;
}

void Engine::cancel(int64_t request) {
  const std::lock_guard lock(mutex_);
  if (jobs_.contains(request)) cancelled_.push_back(request);
  has_work_.notify_one();
}

EngineStats Engine::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats = stats_;
  stats.running = scheduler_.running();
  stats.waiting = scheduler_.waiting();
  stats.kv_blocks = limits_.kv_blocks;
  stats.prefix_caching = limits_.prefix_caching;
  stats.kv_cache_usage = 1 - static_cast<double>(scheduler_.free_blocks()) / limits_.kv_blocks;
  stats.preemptions = scheduler_.preemptions();
  return stats;
}

Engine::Clock::duration Engine::time_without_progress() const {
  const std::lock_guard lock(mutex_);
  return jobs_.empty() ? Clock::duration::zero() : Clock::now() - last_progress_;
}

void Engine::run_step(std::unique_lock<std::mutex>& lock) {
  const std::vector<Chunk> chunks = scheduler_.schedule();
  if (chunks.empty()) return has_work_.wait(lock);  // the first in line can only give up
  std::vector<SamplingJob> sampling;
  sampling.reserve(chunks.size());
  for (const Chunk& chunk : chunks) {
    Job& job = jobs_.at(chunk.sequence->request);
    if (!job.cached_tokens) note_first_step(job);
    if (chunk.samples()) sampling.push_back(sampling_job(job.sequence, job.request.seed));
  }

  lock.unlock();
  const auto tokens = runner_.step(StepPlan(chunks), sampling);
  lock.lock();
  if (!tokens) return;

  last_progress_ = Clock::now();
  auto token = tokens->begin();
  for (const Chunk& chunk : chunks) {
    const bool sampled = chunk.samples();
    scheduler_.advance(chunk);
    Job& job = jobs_.at(chunk.sequence->request);
    note_prompt_progress(job);
    if (!sampled) continue;
    Output output = add_token(job, *token++);
    output.last_of_step = token == tokens->end();
    deliver(job, output, lock);
  }
}

void Engine::note_first_step(Job& job) {
  job.cached_tokens = job.sequence.cached;
  stats_.queue_time.add(Clock::now() - job.arrived);
  if (!limits_.prefix_caching) return;
  stats_.prefix_cache_queries += job.sequence.prompt_tokens;
  stats_.prefix_cache_hits += job.sequence.cached;
}

// Chunk by chunk, so that a long prefill shows as progress, but each token only once.
void Engine::note_prompt_progress(Job& job) {
  const int reached =
      std::clamp(job.sequence.cached, job.counted_prompt_tokens, job.sequence.prompt_tokens);
  stats_.prompt_tokens += reached - std::exchange(job.counted_prompt_tokens, reached);
}

Output Engine::add_token(Job& job, TokenId token) {
  const Request& request = job.request;
  job.sequence.tokens.push_back(token);
  ++stats_.generated_tokens;
  if (job.last_token) {
    stats_.inter_token_latency.add(last_progress_ - *job.last_token);
  } else {
    stats_.time_to_first_token.add(last_progress_ - job.arrived);
  }
  job.last_token = last_progress_;

  const bool at_eos = !request.ignore_eos && std::ranges::count(eos_tokens_, token) > 0;
  Output output{.token = token,
                .text = at_eos ? "" : job.detokenizer.push(token),
                .cached_tokens = job.cached_tokens.value_or(0)};
  if (at_eos || job.detokenizer.stopped()) {
    output.finish = FinishReason::stop;
    ++stats_.stopped;
  } else if (std::ssize(job.sequence.tokens) - std::ssize(request.prompt) == request.max_tokens) {
    output.finish = FinishReason::length;
    ++stats_.reached_length;
  }
  if (output.finish) {
    output.text += job.detokenizer.flush();
    stats_.end_to_end.add(last_progress_ - job.arrived);
  }
  return output;
}

// A finished job is retired first, so that its client finds its blocks free.
void Engine::deliver(Job& job, const Output& output, std::unique_lock<std::mutex>& lock) {
  Listener last_use;
  Listener& listener = output.finish ? last_use = std::move(job.listener) : job.listener;
  if (output.finish) retire(job);
  lock.unlock();
  listener(output);
  lock.lock();
}

void Engine::retire(Job& job) {
  const bool leaks = job.sequence.request >= loses_blocks_from_ && !job.sequence.blocks.empty();
  scheduler_.remove(job.sequence);
  if (leaks) scheduler_.lose_block();
  jobs_.erase(int64_t{job.sequence.request});
}

}  // namespace llmbench::engine
