#include "tests/campaign/trials.h"

#include <array>
#include <functional>
#include <numeric>
#include <random>

#include <fmt/core.h>

#include "tests/support/sanitizer.h"

namespace llmbench::test {
namespace {

constexpr int all_reduces_in_a_step = 9;
// Under a sanitizer a full batch takes seconds.
constexpr const char* stall_limit = is_sanitized ? "watchdog.stall=6s" : "watchdog.stall=1s";

// What every trial draws: the rank count, a rank, a moment and a load.
class Draw {
 public:
  Draw(uint64_t seed, int number) : random_(seed * 1'000'003 + number) {}

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  Trial on(const std::string& scenario, std::vector<std::string> settings = {}) {
    settings.push_back(fmt::format("workload.seed={}", between(0, 1'000'000)));
    settings.emplace_back(stall_limit);
    return {.scenario = scenario, .settings = settings};
  }

  Trial on_engine(const std::string& scenario, const std::string& fault,
                  std::vector<std::string> settings = {}) {
    settings.push_back(fmt::format("server.engine.tp={}", ranks));
    if (!fault.empty()) settings.push_back("server.engine.fault=" + fault);
    Trial trial = on(scenario, settings);
    trial.name = fmt::format("{}, {} ranks", fault.empty() ? scenario : fault, ranks);
    return trial;
  }

  Trial under_trace(const std::string& fault, std::vector<std::string> settings) {
    Trial trial = on("concurrency.yaml", std::move(settings));
    trial.name = fmt::format("{}, {} ranks, under trace", fault.empty() ? "idle" : fault, ranks);
    trial.traced_server = {fmt::format("--tp={}", ranks)};
    if (!fault.empty()) trial.traced_server.push_back("--fault=" + fault);
    return trial;
  }

  std::string closed_loop(int requests) const {
    return fmt::format("stages=[{{concurrency: {}, requests: {}}}]", users, requests);
  }

  std::vector<int> every_rank() const {
    std::vector<int> all(ranks);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

 private:
  std::mt19937_64 random_;

 public:
  const int ranks = between(2, 4);
  const int rank = between(0, ranks - 1);
  const int request = between(1, 24);
  const int call = between(1, all_reduces_in_a_step);
  const int users = between(1, 8);
};

using Maker = std::function<Trial(Draw&)>;

Trial expecting(Trial trial, const char* kind, std::vector<int> culprits, const char* detail = "") {
  trial.kind = kind;
  trial.culprits = std::move(culprits);
  trial.detail = detail;
  return trial;
}

// A fault that strikes once, in mid-step. One trial in four is supervised by `trace`.
Maker striking(const std::string& fault, const char* kind, const char* cause = "") {
  return [=](Draw& draw) {
    std::string spec = fmt::format("{}rank={},request={}", fault, draw.rank, draw.request);
    if (fault != "wrong_root:") spec += fmt::format(",call={}", draw.call);
    const std::vector<std::string> load{draw.closed_loop(draw.request + 8),
                                        "workload.output_tokens={min: 2, max: 12}"};
    Trial trial = draw.between(1, 4) == 1 ? draw.under_trace(spec, load)
                                          : draw.on_engine("concurrency.yaml", spec, load);
    // The size of a step's first all-reduce follows no earlier call.
    trial.may_tie = fault == "wrong_size:" && draw.call == 1 && draw.ranks == 2;
    return expecting(trial, kind, {draw.rank}, cause);
  };
}

Trial penalty_hang(Draw& draw) {
  const int batch = draw.between(2, 12);
  return expecting(
      draw.on_engine("faults/penalty-hang.yaml",
                     fmt::format("penalty_hang:rank={},batch={}", draw.rank, batch),
                     {fmt::format("stages=[{{concurrency: 2, requests: {}}}, {{concurrency: {}, "
                                  "requests: 64, params: {{presence_penalty: 1}}}}]",
                                  draw.request, batch + 2),
                      "workload.output_tokens=24"}),
      "kernel_stall", {draw.rank}, "apply_penalties");
}

Trial divergent_sampling(Draw& draw) {
  Trial trial =
      draw.on_engine("faults/divergent-sampling.yaml",
                     fmt::format("divergent_sampling:rank={},request={}", draw.rank, draw.request));
  trial.may_tie = draw.ranks == 2;
  return expecting(trial, "size_mismatch", {draw.rank});
}

Trial read_stdin(Draw& draw) {
  std::vector<int> readers = draw.every_rank();
  std::erase(readers, draw.rank);
  return expecting(
      draw.on_engine("faults/stdin-prompt.yaml",
                     fmt::format("read_stdin:rank={},request={}", draw.rank, draw.between(1, 4))),
      "missing_rank", readers, "stdin_read");
}

Trial small_shm(Draw& draw) {
  return expecting(
      draw.on_engine("faults/shm-sigbus.yaml", "",
                     {draw.ranks == 2 ? "server.shm_size=256KiB" : "server.shm_size=1MiB"}),
      "shm_exhausted", {});
}

Trial with_access_log(Draw& draw, const std::string& reader, int requests) {
  Trial trial = draw.on(
      "faults/unread-pipe.yaml",
      {fmt::format(R"(server.command.2='"$0" serve --tp {} --port "$1" --access-log | {}')",
                   draw.ranks, reader),
       fmt::format("stages=[{{concurrency: {}, requests: {}}}]", draw.between(1, 100), requests)});
  trial.name = fmt::format("{} requests logged to `{}`, {} ranks", requests, reader, draw.ranks);
  return trial;
}

Trial leaking(Draw& draw, const std::string& fault) {
  return draw.on_engine("faults/leak-kv.yaml", fmt::format("{}request={}", fault, draw.request),
                        {draw.closed_loop(300), "workload.output_tokens=4"});
}

const std::array<Maker, 21> faults{
    striking("wrong_op:", "op_mismatch"),
    striking("skip_call:", "op_mismatch"),
    striking("wrong_size:", "size_mismatch"),
    striking("wrong_dtype:", "dtype_mismatch"),
    striking("wrong_root:", "root_mismatch"),
    striking("wrong_reduce_op:", "reduce_op_mismatch"),
    striking("crash:", "dead_rank", "signal"),
    striking("stuck_rank:in=sleep,", "missing_rank", "sleep"),
    striking("stuck_rank:in=lock,", "missing_rank", "lock_wait"),
    striking("stuck_rank:in=socket,", "missing_rank", "socket_wait"),
    striking("stuck_rank:in=spin,", "missing_rank", "busy_loop"),
    striking("stuck_rank:in=stop,", "missing_rank", "stopped"),
    penalty_hang,
    divergent_sampling,
    read_stdin,
    small_shm,
    [](Draw& draw) {
      return expecting(with_access_log(draw, "sleep infinity", 1000), "host_stall", {0},
                       "pipe_full");
    },
    [](Draw& draw) {
      return expecting(with_access_log(draw, "sleep infinity", 300), "leak", {0}, "pipe");
    },
    [](Draw& draw) {
      // In so short a run, the blocks that many users hold in passing can hide one a request.
      Trial trial = leaking(draw, "leak_kv:");
      trial.settings.emplace_back("stages=[{concurrency: 2, requests: 300}]");
      return expecting(trial, "leak", {}, "kv_blocks");
    },
    [](Draw& draw) {
      return expecting(leaking(draw, fmt::format("leak_memory:rank={},", draw.rank)), "leak",
                       {draw.rank}, "rss");
    },
    [](Draw& draw) {
      return expecting(leaking(draw, "leak_communicators:"), "leak", draw.every_rank(),
                       "communicators");
    }};

Maker serving(const char* name, const std::function<std::vector<std::string>(Draw&)>& settings) {
  return [=](Draw& draw) {
    Trial trial = draw.on_engine("concurrency.yaml", "", settings(draw));
    trial.name = fmt::format("{}, {} ranks", name, draw.ranks);
    return trial;
  };
}

using Settings = std::vector<std::string>;

const std::array<Maker, 10> healthy_loads{
    serving("steady",
            [](Draw& draw) {
              return Settings{draw.closed_loop(400), "workload.output_tokens={min: 1, max: 6}",
                              "workload.prompt_tokens={min: 4, max: 64}"};
            }),
    serving("ramp",
            [](Draw&) {
              return Settings{"stages=[{concurrency: [1, 4, 16, 64], requests: 128}]",
                              "workload.output_tokens=3", "workload.prompt_tokens=16"};
            }),
    serving("overloaded",
            [](Draw& draw) {
              return Settings{
                  fmt::format("stages=[{{rate: {}, requests: 400}}]", draw.between(500, 3000)),
                  "workload.output_tokens=8", "workload.prompt_tokens=16",
                  "server.engine.max_num_seqs=8"};
            }),
    serving("short of KV blocks",
            [](Draw& draw) {
              return Settings{
                  fmt::format("stages=[{{concurrency: {}, requests: 150}}]", draw.between(16, 48)),
                  "server.engine.kv_blocks=24", "workload.prompt_tokens={min: 4, max: 40}",
                  "workload.output_tokens={min: 4, max: 24}"};
            }),
    serving("idle between requests",
            [](Draw&) { return Settings{"stages=[{rate: 0.6, arrival: constant, requests: 2}]"}; }),
    serving("penalties",
            [](Draw& draw) {
              return Settings{
                  draw.closed_loop(60),
                  "workload.params={temperature: 1.5, repetition_penalty: 1.3, ignore_eos: false}"};
            }),
    [](Draw& draw) { return draw.under_trace("", {draw.closed_loop(draw.request)}); },
    [](Draw& draw) {
      return draw.on_engine(
          "faults/slow-rank.yaml",
          fmt::format("slow_rank:rank={},delay={}ms", draw.rank, draw.between(5, 150)),
          {draw.closed_loop(2 * draw.users), "workload.output_tokens=6"});
    },
    [](Draw& draw) {
      Trial trial = draw.on("faults/stdin-prompt.yaml",
                            {fmt::format("server={{engine: {{tp: {}}}}}", draw.ranks)});
      trial.name = fmt::format("interactive, {} ranks", draw.ranks);
      return trial;
    },
    [](Draw& draw) { return with_access_log(draw, "cat", 1000); }};

}  // namespace

Trial faulty_trial(uint64_t seed, int number) {
  Draw draw(seed, number);
  return faults.at(number % faults.size())(draw);
}

Trial healthy_trial(uint64_t seed, int number) {
  Draw draw(~seed, number);
  return healthy_loads.at(number % healthy_loads.size())(draw);
}

}  // namespace llmbench::test
