#include "tools/llmbench/command_line.h"

#include <memory>
#include <utility>

#include "tools/llmbench/commands.h"
#include "tools/llmbench/option_types.h"

namespace llmbench::cli {
namespace {

constexpr int longest_series = 1000;

// Adds a subcommand whose arguments live as long as the parser does.
template <typename Arguments, typename Function>
std::pair<CLI::App&, Arguments&> add_command(CLI::App& app, Action& action, Function function,
                                             const char* name, const char* purpose,
                                             const char* example) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand(name, purpose)->footer(std::string("Example:\n  ") + example);
  command->callback(
      [&action, function, arguments] { action = [=] { return function(*arguments); }; });
  return {*command, *arguments};
}

void add_out(CLI::App& command, std::optional<std::filesystem::path>& target,
             const char* help = "The run folder; by default a new one under llmbench-runs/") {
  add_path(command, "--out", target, help)->type_name("DIR");
}

void add_scenario(CLI::App& command, std::filesystem::path& file,
                  std::vector<std::string>& overrides) {
  add_path(command, "SCENARIO", file, "A YAML file")->required();
  add_repeatable(command, "--set", "KEY=VALUE", overrides, "Override a dotted key of the scenario");
}

void add_inputs(CLI::App& command, ReadArguments& arguments, const char* help,
                const std::vector<std::string>& formats) {
  const auto store = [&arguments](const std::vector<std::string>& paths) {
    arguments.paths.assign(paths.begin(), paths.end());
  };
  command.add_option_function<std::vector<std::string>>("PATH", store, help)->required();
  command.add_option("--format", arguments.format)->check(CLI::IsMember(formats));
}

void add_run(CLI::App& app, Action& action) {
  auto [command, arguments] = add_command<RunArguments>(
      app, action, run, "run", "Start a server, load it, and report its speed or why it hung",
      "llmbench run scenarios/concurrency.yaml --set server.engine.tp=4");
  add_scenario(command, arguments.scenario, arguments.overrides);
  add_out(command, arguments.out);
  command.add_option("--repeat", arguments.repeat, "Runs to make, each with the next seed")
      ->check(CLI::Range(1, longest_series));
}

void add_compare(CLI::App& app, Action& action) {
  auto [command, arguments] = add_command<CompareArguments>(
      app, action, compare, "compare", "Tell whether a candidate is worse than a baseline",
      "llmbench compare nights/ tonight/ --tolerance 5% --tolerance ttft_ms.p99=15%");
  const auto add_baseline = [&paths = arguments.baselines](const std::string& path) {
    paths.emplace_back(path);
  };
  command
      .add_option_function<std::string>(
          "BASELINE", add_baseline, "A report.json, a folder with runs at any depth, or a scenario")
      ->required();
  add_path(command, "CANDIDATE", arguments.candidate, "Likewise. Two scenarios are run in pairs")
      ->required();
  command.add_option("--baseline", "More results for the baseline; may be repeated")
      ->type_name("PATH")
      ->take_all()
      ->each(add_baseline);
  add_repeatable(command, "--tolerance", "[METRIC=]PERCENT", arguments.tolerances,
                 "How much worse is allowed, by default 5%. Naming a metric adds it, and "
                 "METRIC=off drops it");
  command.add_flag("--counts-only", arguments.counts_only,
                   "Compare requests, tokens and collectives per step, and no times");
  command.add_option("--format", arguments.format)
      ->check(CLI::IsMember({"text", "json", "markdown", "html", "junit"}));
  add_out(command, arguments.out, "For the comparison in each format, and any runs");
  command
      .add_option_function<int>(
          "--pairs", [&target = arguments.pairs](int pairs) { target = pairs; },
          "Pairs of runs to make of two scenarios")
      ->check(CLI::Range(1, longest_series))
      ->default_str(std::to_string(default_pairs));
  add_repeatable(command, "--set", "KEY=VALUE", arguments.overrides,
                 "Override a dotted key of both scenarios");
  add_repeatable(command, "--set-baseline", "KEY=VALUE", arguments.baseline_overrides,
                 "Override one of the baseline alone");
  add_repeatable(command, "--set-candidate", "KEY=VALUE", arguments.candidate_overrides,
                 "Override one of the candidate alone");
}

void add_minimize(CLI::App& app, Action& action) {
  auto [command, arguments] = add_command<MinimizeArguments>(
      app, action, minimize, "minimize", "Shrink a scenario that faults to what sets the fault off",
      "llmbench minimize scenarios/faults/penalty-hang.yaml");
  add_scenario(command, arguments.scenario, arguments.overrides);
  add_out(command, arguments.out, "For minimal.yaml and its run; by default under llmbench-runs/");
  add_duration(command, "--budget", arguments.budget, "How long to go on trying");
  command.add_option("--confirm", arguments.confirmations, "Times to run the result")
      ->check(CLI::Range(1, longest_series));
}

void add_tracing(CLI::App& command, harness::Tracing& tracing) {
  add_switch(command, "--keep", "recent", "all", tracing.keep_all,
             "Keep each rank's last 262,144 calls, or all");
  command
      .add_option_function<std::string>(
          "--device-events",
          [&tracing](const std::string& value) {
            tracing.device_events = value != "off";
            tracing.spares_gpus = value == "auto";
          },
          "Record when calls start and finish, and graph replays. auto is off on a GPU")
      ->check(CLI::IsMember({"auto", "off", "on"}))
      ->default_str("auto");
  add_switch(command, "--kernel-names", "off", "on", tracing.kernel_names,
             "Name the kernel that a stream is stuck in, through CUPTI");
}

void add_env(CLI::App& app, Action& action) {
  auto [command, arguments] = add_command<EnvArguments>(
      app, action, env, "env", "Print the variables that trace a program with no supervisor",
      "eval \"$(llmbench env --out /var/llmbench)\"");
  add_out(command, arguments.out, "For the traces; by default a new folder under llmbench-runs/");
  command.add_option("--format", arguments.format, "For a shell, an --env-file, or Ray's env_vars")
      ->check(CLI::IsMember({"shell", "env-file", "json"}));
  add_tracing(command, arguments.tracing);
}

void add_trace(CLI::App& app, Action& action, const std::vector<std::string>& traced) {
  auto [command, options] = add_command<harness::TraceOptions>(
      app, action, trace, "trace",
      "Run a command with its collectives recorded, and explain any hang",
      "llmbench trace --stall 30s -- python server.py\n"
      "  llmbench trace --metrics http://127.0.0.1:8000/metrics --listen 9400 -- vllm serve MODEL");
  add_out(command, options.folder);
  add_duration(command, "--stall", options.stall, "How long a job must stand still to be examined");
  add_switch(command, "--on-fault", "keep", "kill", options.kill_on_fault,
             "What to do with the command after a fault");
  command.add_option("--metrics", options.metrics_url, "The server's Prometheus page")
      ->type_name("URL");
  command.add_option("--listen", options.listen, "Serve /healthz and /metrics here")
      ->type_name("[HOST:]PORT");
  add_path(command, "--termination-log", options.termination_log, "Write the verdict here too")
      ->type_name("FILE");
  add_path(command, "--rings", options.rings, "Keep the live traces on this local disk")
      ->type_name("DIR");
  add_size(command, "--max-disk", options.max_disk_bytes,
           "Remove the oldest evidence beyond this size; by default 2GiB");
  add_tracing(command, options.tracing);
  options.command = traced;
  command.add_option("COMMAND", options.command, "After --, the program and its arguments")
      ->default_str("")
      ->required(traced.empty());
}

void add_snapshot(CLI::App& app, Action& action) {
  auto [command, arguments] = add_command<SnapshotArguments>(
      app, action, snapshot, "snapshot", "See what a running job is doing, though it is not traced",
      "llmbench snapshot --pid 4311");
  command.add_option("--pid", arguments.pid, "Its launcher, or any of its ranks")
      ->required()
      ->check(CLI::Range(1, 1 << 22))
      ->default_str("");
  add_out(command, arguments.out);
}

void add_serve(CLI::App& app, Action& action) {
  auto [command, options] = add_command<engine::ServeOptions>(
      app, action, serve, "serve", "Run the reference engine, an OpenAI-compatible server",
      "llmbench serve --model HuggingFaceTB/SmolLM2-135M-Instruct --tp 2");
  command.add_option(
      "--model", options.model,
      "builtin:tiny, a folder, a Hugging Face name, or random:CONFIG for random weights");
  command.add_option("--tp", options.tp, "Tensor-parallel ranks: by default the launcher's, or 1")
      ->check(CLI::Range(1, 64));
  command.add_flag_callback(
      "--no-launcher", [&use = options.use_launcher] { use = false; },
      "Start the other ranks here, though under mpirun, srun or torchrun");
  command.add_option("--rendezvous", options.meeting.address, "Where launched ranks find rank 0")
      ->type_name("HOST:PORT");
  add_duration(command, "--join-timeout", options.meeting.timeout,
               "How long launched ranks wait for each other");
  engine::DeviceOptions& device = options.device;
  command.add_option("--device", device.kind, "auto takes GPUs if there are enough")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  command.add_option("--dtype", device.dtype, "What to compute in; auto suits the device")
      ->check(CLI::IsMember({"auto", "bf16", "f16", "f32"}));
  command
      .add_option("--threads", device.threads, "Of a CPU rank: by default its share of the cores")
      ->check(CLI::Range(1, 1024))
      ->default_str("");
  command.add_flag_callback(
      "--no-cuda-graphs", [&device] { device.graphs = false; },
      "Launch each kernel of a decode step by itself");
  command.add_flag("--share-gpu", device.share_gpu,
                   "Let ranks outnumber GPUs: for tests, not timings");
  command.add_option("--host", options.host, "The address to listen on");
  command.add_option("--port", options.port, "0 takes a free one")->check(CLI::Range(0, 65535));
  command.add_flag("--access-log", options.access_log, "Print a line for each finished request");
  command.add_flag("--interactive", options.interactive, "Answer lines of stdin, with no HTTP")
      ->excludes("--access-log");
  command.add_option("--fault", options.fault, "A defect to plant: KIND[:rank=R,request=N,...]")
      ->type_name("SPEC");
  engine::LimitOptions& limits = options.limits;
  const CLI::Range positive(1, 100'000'000);
  command.add_option("--max-tokens", options.max_tokens, "Tokens in an interactive reply")
      ->check(positive)
      ->needs("--interactive");
  command.add_option("--max-num-seqs", limits.max_num_seqs, "Requests in a batch")->check(positive);
  command.add_option("--max-num-batched-tokens", limits.max_num_batched_tokens, "Tokens in a step")
      ->check(positive);
  command
      .add_option(
          "--max-prefill-tokens", limits.max_prefill_tokens,
          "Prompt tokens in a step while others decode: by default 64 on the CPU, 512 on a GPU")
      ->check(positive);
  command
      .add_option("--max-num-queued-reqs", limits.max_num_queued_reqs,
                  "Requests beyond the batch, before a 503")
      ->check(positive);
  command
      .add_option("--max-model-len", limits.max_model_len, "Tokens of prompt and output together")
      ->check(positive);
  command.add_option("--kv-blocks", limits.kv_blocks, "KV cache blocks, of 16 tokens each")
      ->check(positive);
  command
      .add_option("--resident-kv-blocks", limits.resident_kv_blocks,
                  "Those that the CPU takes at start-up, and keeps prefixes in")
      ->check(positive);
  command.add_flag_callback(
      "--no-prefix-caching", [&limits] { limits.prefix_caching = false; },
      "Compute every prompt in full");
  add_duration(command, "--health-timeout", options.health_timeout,
               "How long work may wait before /health fails");
}

void add_doctor(CLI::App& app, Action& action) {
  auto [command, arguments] = add_command<DoctorArguments>(
      app, action, doctor, "doctor", "Check that this machine is fit to run a job",
      "llmbench doctor --ranks 8");
  command.add_option("--format", arguments.format)->check(CLI::IsMember({"text", "json"}));
  command.add_option("--ranks", arguments.ranks, "Of the job")->check(CLI::Range(1, 64));
  add_duration(command, "--timeout", arguments.timeout, "How long the all-reduce may take");
}

void add_readers(CLI::App& app, Action& action) {
  auto [analyze_command, analyze_arguments] = add_command<ReadArguments>(
      app, action, analyze, "analyze",
      "Report on a run, or explain a hang from the logs and dumps it left",
      "llmbench analyze llmbench-runs/20261225-093000-concurrency\n"
      "  llmbench analyze slurm-4711.out dumps/\n"
      "  kubectl logs server-0 | llmbench analyze -");
  add_inputs(analyze_command, analyze_arguments,
             "Run folders, traces, logs, Flight Recorder dumps, RAS or py-spy output, or folders "
             "of them; plain or in gzip, zstd or tar. - is standard input",
             {"text", "json", "markdown", "html", "junit", "perfetto", "csv", "jsonl", "vllm"});
  analyze_command
      .add_option_function<int>(
          "--job", [&target = analyze_arguments.job](int job) { target = job; },
          "Which of several jobs, from 1 for the oldest; by default the last with a fault")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000));
  auto [dump_command, dump_arguments] = add_command<ReadArguments>(
      app, action, dump, "dump", "Print every recorded call, as text or JSON Lines",
      "llmbench dump llmbench-runs/20261225-093000-concurrency --format jsonl");
  add_inputs(dump_command, dump_arguments, "A run folder, or traces", {"text", "jsonl", "json"});
}

}  // namespace

void add_subcommands(CLI::App& app, Action& action, const std::vector<std::string>& traced) {
  add_run(app, action);
  add_compare(app, action);
  add_minimize(app, action);
  add_trace(app, action, traced);
  add_env(app, action);
  add_snapshot(app, action);
  add_readers(app, action);
  add_serve(app, action);
  add_doctor(app, action);
}

}  // namespace llmbench::cli
