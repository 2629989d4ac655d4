#include "engine/server/serve.h"

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>

#include <spdlog/spdlog.h>

#include "engine/device/cuda/cuda_device.h"
#include "engine/model/checkpoint/hub.h"
#include "engine/model/checkpoint/tokenizer_files.h"
#include "engine/model/host_memory.h"
#include "engine/runtime/launch/launched_job.h"
#include "engine/runtime/workers.h"
#include "engine/server/api.h"
#include "engine/server/console.h"
#include "engine/server/shared_stdin.h"

namespace llmbench::engine {
namespace {

// After that, a rank is taken to be stuck in a collective and is not waited for.
constexpr std::chrono::seconds shutdown_grace{2};

// What every rank knows before the ranks part.
struct Setup {
  Setup(const ServeOptions& given, int size, int local_size, std::string device_kind)
      : options(given),
        ranks(size),
        device(given.device),
        fault(given.fault ? std::optional(Fault::parse(*given.fault, ranks)) : std::nullopt),
        checkpoint(Checkpoint::open(locate_model(given.model))),
        limits(resolve_limits(given.limits, checkpoint.config(), device_kind)) {
    device.kind = std::move(device_kind);
    device.local_ranks = local_size;
    if (given.model == "builtin:7b" && given.device.kind == "auto" && device.kind == "cpu") {
      throw std::runtime_error(
          "builtin:7b is meant for GPUs, and there are not enough; choose the device cpu to give "
          "it 13.5 GB of this machine's memory");
    }
    [[maybe_unused]] const Sharding fits(checkpoint.config(), ranks, 0);
    if (device.kind == "cpu") {
      require_host_memory(checkpoint.config(), ranks, local_size,
                          limits.resident_kv_blocks.value_or(0));
    } else {
      device.dtype = gpu_dtype(device.dtype, checkpoint.config().weight_type);
    }
    if (fault && fault->kind == Fault::Kind::read_stdin) {
      if (!given.interactive) throw std::runtime_error("the fault read_stdin needs --interactive");
      shared_stdin.emplace(fault->rank);
      limits.prefix_caching = false;  // each rank schedules for itself, and only one has a past
    }
  }

  Runner join(Device& on, const ncclUniqueId& id, int rank) const {
    return {checkpoint, on, join_group(on, id, ranks, rank), limits, fault};
  }

  Engine make_engine(Runner& runner, const ServedModel& model) const {
    return {runner, limits, model.tokenizer,
            end_tokens(checkpoint.config().eos_tokens, model.tokenizer), fault};
  }

  const ServeOptions& options;
  int ranks;
  DeviceOptions device;
  std::optional<Fault> fault;
  Checkpoint checkpoint;
  Limits limits;
  std::optional<SharedStdin> shared_stdin;
};

ServedModel describe_model(const Setup& setup) {
  ServedModel model{.name = setup.options.model,
                    .tokenizer = setup.checkpoint.load_tokenizer(),
                    .why_no_chat = "the model has no chat template; use /v1/completions",
                    .vocab_size = setup.checkpoint.config().vocab_size,
                    .max_length = setup.limits.length};
  if (model.tokenizer.size() > model.vocab_size) {
    throw std::runtime_error(fmt::format("the tokenizer has {} tokens, but the model only {}",
                                         model.tokenizer.size(), model.vocab_size));
  }
  try {
    if (const auto source = setup.checkpoint.chat_template()) {
      model.chat_format = ChatFormat::from_template(*source, model.tokenizer.special_tokens());
    }
  } catch (const std::runtime_error& error) {
    model.why_no_chat = fmt::format("{}; use /v1/completions", error.what());
    spdlog::warn("chat is off: {}", model.why_no_chat);
  }
  return model;
}

// Rank 0. Its work runs on a thread of its own, because any step of it can block on a peer, while
// the main thread waits for signals and for the death of a worker.
class Leader {
 public:
  Leader(const Setup& setup, Followers& workers, int local_rank)
      : setup_(setup), workers_(workers), local_rank_(local_rank) {}

  void run() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&signals, signal);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    std::future<void> serving = std::async(std::launch::async, [this] {
      try {
        serve_requests();
      } catch (const std::exception& error) {
        fail(error.what());
      }
    });
    // No signal tells of a rank that a launcher started.
    constexpr timespec period{.tv_nsec = 50'000'000};
    for (int signal = 0; signal != SIGINT && signal != SIGTERM && !workers_.ask_to_stop();
         signal = sigtimedwait(&signals, nullptr, &period)) {
      if (const auto ended = workers_.find_ended()) fail(*ended);
    }
    if (Engine* engine = engine_.load()) {
      engine->stop();
      stop_sent_.set_value();
      if (serving.wait_for(shutdown_grace) == std::future_status::ready) return workers_.join();
    }
    leave(0, "");
  }

 private:
  void serve_requests() {
    const ServeOptions& options = setup_.options;
    std::optional<HttpServer> server;
    if (!options.interactive) server.emplace(options.host, options.port);
    const ServedModel model = describe_model(setup_);
    const auto device = open_device(setup_.device, local_rank_);
    const ncclUniqueId id = make_unique_id(*device);
    workers_.start(id);
    Runner runner = setup_.join(*device, id, 0);
    runner.touch_kv_cache();
    Engine engine = setup_.make_engine(runner, model);
    engine.warm_up();

    Api api(engine, model, options.health_timeout, options.access_log);
    if (server) server->start(api);
    started_.store(true);
    if (server) engine_.store(&engine);
    spdlog::info("serving {} with tp={} on {}, {} KV blocks, at {}", options.model, setup_.ranks,
                 device->description(), setup_.limits.kv_blocks, server ? server->url() : "stdin");
    // Not left to unwinding: destroying a device whose stream is stuck would never return.
    try {
      if (!server) converse(runner, engine, model);
      engine.run();
    } catch (const std::exception& error) {
      fail(error.what());
    }
    stop_sent_.get_future().wait();
    if (server) server->stop();
  }

  // At the end of the input, it has the main thread stop the engine as for any other SIGTERM.
  void converse(Runner& runner, Engine& engine, const ServedModel& model) {
    Console console(engine, model, setup_.options.max_tokens, true);
    if (setup_.shared_stdin) {
      console.converse(setup_.fault->request - 1);
      runner.dismiss_followers();
      setup_.shared_stdin->converse(0, runner, console);
    } else {
      console.converse();
    }
    engine_.store(&engine);
    kill(getpid(), SIGTERM);
  }

  [[noreturn]] void fail(const std::string& cause) {
    spdlog::error("{}", cause);
    leave(started_.load() ? 3 : 2, cause);
  }

  [[noreturn]] void leave(int status, const std::string& cause) {
    workers_.terminate(status, cause);
    _exit(status);
  }

  const Setup& setup_;
  Followers& workers_;
  int local_rank_;
  std::atomic<bool> started_ = false;
  std::atomic<Engine*> engine_ = nullptr;  // set once stop() can end it
  std::promise<void> stop_sent_;           // until then, the main thread may be using engine_
};

void run_worker(
    const Setup& setup, int rank, int local_rank, const ncclUniqueId& id,
    const std::function<void()>& on_started = [] {}) {
  const auto device = open_device(setup.device, local_rank);
  Runner runner = setup.join(*device, id, rank);
  runner.touch_kv_cache();
  on_started();
  runner.follow();
  if (!setup.shared_stdin) return;
  const ServedModel model = describe_model(setup);
  Engine engine = setup.make_engine(runner, model);
  Console console(engine, model, setup.options.max_tokens, false);
  setup.shared_stdin->converse(rank, runner, console);
  runner.follow();
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void serve_with_own_workers(const ServeOptions& options) {
  const int ranks = options.tp.value_or(1);
  const Setup setup(options, ranks, ranks, choose_device(options.device, ranks));
  Workers workers(ranks,
                  [&](int rank, const ncclUniqueId& id) { run_worker(setup, rank, rank, id); });
  Leader(setup, workers, 0).run();
}

void serve_as_launched(const ServeOptions& options, const Launch& launch) {
  if (options.tp.value_or(launch.size) != launch.size) {
    throw std::runtime_error(fmt::format(
        "--tp is {}, but {} started {} ranks; leave --tp out, or give --no-launcher for a whole "
        "server in each task",
        *options.tp, launch.launcher, launch.size));
  }
  LaunchedJob job(launch, options.meeting, options.device);
  try {
    const Setup setup(options, launch.size, launch.local_size, job.meet());
    if (setup.shared_stdin && setup.fault->rank)
      throw std::runtime_error("under a launcher, the fault read_stdin takes no rank");
    if (launch.rank == 0) return Leader(setup, job, launch.local_rank).run();
    job.follow([&](const ncclUniqueId& id, std::atomic<bool>& started) {
      run_worker(setup, launch.rank, launch.local_rank, id, [&] { started = true; });
    });
  } catch (const std::exception& error) {
    job.fail(2, error.what());
  }
}

}  // namespace

void serve(const ServeOptions& options) {
  raise_descriptor_limit();
  const auto launch = options.use_launcher ? Launch::from_environment() : std::nullopt;
  launch ? serve_as_launched(options, *launch) : serve_with_own_workers(options);
}

}  // namespace llmbench::engine
