#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/runtime/runner.h"
#include "engine/runtime/scheduler.h"
#include "engine/runtime/stats.h"
#include "engine/text/detokenizer.h"

namespace llmbench::engine {

struct Request {
  std::vector<TokenId> prompt;  // not empty, and with max_tokens within Limits::length
  int max_tokens = 16;
  SamplingParams sampling;
  uint64_t seed = 0;
  std::vector<std::string> stop;
  bool ignore_eos = false;
};

enum class FinishReason { stop, length };

struct Output {
  TokenId token;
  std::string text;  // may be empty, while a character or a possible stop string is incomplete
  std::optional<FinishReason> finish;
  int cached_tokens = 0;      // of the prompt, found in the prefix cache
  bool last_of_step = false;  // no listener is called again until another step has run
};

// Rank 0's loop: takes requests from any thread, and turns them into steps and tokens.
class Engine {
 public:
  using Clock = std::chrono::steady_clock;
  // Called on the engine's thread for each token. While it blocks, no request advances, but other
  // threads can still use the engine.
  using Listener = std::function<void(const Output&)>;

  Engine(Runner& runner, const Limits& limits, Tokenizer tokenizer, std::vector<TokenId> eos_tokens,
         const std::optional<Fault>& fault);

  // A few steps of no request, so that the first one meets connected ranks and resident weights.
  void warm_up();
  // Serves until stop(), then dismisses the other ranks.
  void run();
  void stop();
  // Serves the requests that have been submitted, and returns.
  void run_until_idle();

  // The request's number, or nothing if the queue is full.
  std::optional<int64_t> submit(Request request, Listener listener);
  // Frees the request's blocks before the next step. Harmless if it has finished.
  void cancel(int64_t request);

  EngineStats stats() const;
  // How long there has been work without a step finishing. Zero when idle.
  Clock::duration time_without_progress() const;

 private:
  struct Job {
    Request request;
    Listener listener;
    Detokenizer detokenizer;
    Sequence sequence;
    Clock::time_point arrived;
    std::optional<Clock::time_point> last_token;
    std::optional<int> cached_tokens;  // known from its first step on
    int counted_prompt_tokens = 0;
  };

  void run_while_busy(std::unique_lock<std::mutex>& lock);
  void run_step(std::unique_lock<std::mutex>& lock);
  void note_first_step(Job& job);
  void note_prompt_progress(Job& job);
  Output add_token(Job& job, TokenId token);
  void deliver(Job& job, const Output& output, std::unique_lock<std::mutex>& lock);
  void retire(Job& job);

  Runner& runner_;
  const Limits limits_;
  const Tokenizer tokenizer_;
  const std::vector<TokenId> eos_tokens_;
  const int64_t loses_blocks_from_;  // the request from which a planted fault leaks

  // Held for all but steps and listeners, during which only the engine's thread touches a job.
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  Scheduler scheduler_;
  std::map<int64_t, Job> jobs_;
  std::vector<int64_t> cancelled_;
  int64_t requests_seen_ = 0;
  EngineStats stats_;
  Clock::time_point last_progress_;
  bool stopping_ = false;
};

}  // namespace llmbench::engine
