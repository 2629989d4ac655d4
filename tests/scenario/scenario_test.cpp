#include "harness/scenario/scenario.h"

#include <stdexcept>

#include <gtest/gtest.h>

#include "tests/scenario/support.h"
#include "tests/support/files.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

std::string with_server(const std::string& server) {
  return "stages: [{requests: 1}]\nserver: " + server;
}

std::string with_stages(const std::string& stages) {
  return "server: {engine: {}}\nstages: " + stages;
}

std::string with_params(const std::string& params) {
  return minimal + "workload:\n  params: " + params;
}

CommandServer command_of(const std::string& server) {
  return std::get<CommandServer>(parse(with_server(server)).server.kind);
}

std::string json_of(const std::string& params) {
  return parse(with_params(params)).workload.params_json;
}

std::string load_error(const std::filesystem::path& file) {
  try {
    return load_scenario(file).name;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

TEST(Scenario, ReadsTheDesignExample) {
  const Scenario scenario = parse(R"(name: concurrency
server:                          # one of engine, command, or url alone (a server that already runs)
  engine: {model: "builtin:tiny", tp: 2, device: auto}   # model: also a folder or a Hugging Face name
  # command: [torchrun, --nproc-per-node, "2", server.py, --port, "{port}"]   # {port}: a free one
  # url: http://127.0.0.1:8000
  # env: {NAME: value}
api:
  kind: openai-chat              # openai-completions, http, triton-http, triton-grpc, stdin
workload:
  prompt_tokens: 64              # or {min: 16, max: 256}
  output_tokens: 32
  params: {temperature: 0.8, repetition_penalty: 1.5}    # sent as they are
stages:
  - {concurrency: [1, 4, 16], requests: 64}              # a list gives one stage per value
  - {rate: 20, arrival: poisson, duration: 10s}
watchdog: {stall: 10s}
gates:
  - ttft_ms.p99 < 500
  - requests.failed == 0
)");
  EXPECT_EQ(scenario.name, "concurrency");
  const auto& engine = std::get<EngineServer>(scenario.server.kind);
  EXPECT_EQ(engine.model, "builtin:tiny");
  EXPECT_EQ(engine.tp, 2);
  EXPECT_EQ(engine.device, "auto");
  EXPECT_EQ(scenario.api.kind, ApiKind::openai_chat);
  EXPECT_EQ(scenario.workload.prompt_tokens.max, 64);
  EXPECT_EQ(scenario.workload.output_tokens.min, 32);
  EXPECT_EQ(scenario.workload.params_json, R"({"temperature":0.8,"repetition_penalty":1.5})");
  EXPECT_EQ(describe(scenario.stages),
            "1 users x64; 4 users x64; 16 users x64; 20/s poisson for 10s");
  EXPECT_EQ(scenario.stall, 10s);
  EXPECT_EQ(describe(scenario.gates), "ttft_ms.p99 < 500; requests.failed == 0");
}

TEST(Scenario, AbsentAndEmptySectionsMeanTheDefaults) {
  const Scenario defaults{.name = "s", .stages = {{.requests = 1}}};
  EXPECT_EQ(describe(parse(minimal)), describe(defaults));
  EXPECT_EQ(describe(parse(with_server("\n  engine:\nname:\napi:\nworkload:\ngates:\ntrace:"))),
            describe(defaults));
}

TEST(Scenario, ReadsEveryOptionalKey) {
  const Scenario scenario = parse(R"(
server:
  engine: {model: ../m, device: cpu, fault: "wrong_op:rank=1,request=20", max_num_seqs: 2,
           max_num_batched_tokens: 3, max_num_queued_reqs: 4, max_model_len: 5, kv_blocks: 6,
           resident_kv_blocks: 7, max_prefill_tokens: 8, threads: 9, prefix_caching: false,
           dtype: f16, cuda_graphs: off, share_gpu: 'True'}
  startup_timeout: 1.5m
api: {kind: openai-completions, model: 007}
workload: {prompt_tokens: {min: 16, max: 256}, output_tokens: 7, seed: 18446744073709551615}
stages: [{rate: [0.5, 2], arrival: constant, requests: 1e3, duration: 3}]
watchdog: {stall: 250ms}
gates: [requests_per_s>=1.5]
)");
  const Scenario expected{
      .name = "s",
      .server = {EngineServer{"../m", 1, "cpu", "f16", false, true, "wrong_op:rank=1,request=20", 2,
                              3, 4, 5, 6, 7, 8, 9, false},
                 {},
                 90s},
      .api = {ApiKind::openai_completions, "007"},
      .workload = {{16, 256}, {7, 7}, "{}", UINT64_MAX},
      .stages = {{OpenLoop{0.5, Arrival::constant}, 1000, 3s},
                 {OpenLoop{2, Arrival::constant}, 1000, 3s}},
      .stall = 250ms,
      .gates = {{"requests_per_s", reports::Comparison::greater_equal, 1.5}}};
  EXPECT_EQ(describe(scenario), describe(expected));
}

TEST(Scenario, ReadsEachFormOfTrace) {
  EXPECT_EQ(parse(minimal + "trace: false").tracing, std::nullopt);
  EXPECT_EQ(parse(minimal + "trace: 'False'").tracing, std::nullopt);
  EXPECT_EQ(parse(minimal + "trace: off").tracing, std::nullopt);
  EXPECT_EQ(parse(minimal + "trace: true").tracing, Tracing{});
  EXPECT_EQ(parse(minimal + "trace: {keep: recent}").tracing, Tracing{});
  EXPECT_EQ(parse(minimal + "trace: {keep: all}").tracing, Tracing{.keep_all = true});
  EXPECT_EQ(parse(minimal + "trace: {device_events: off}").tracing,
            Tracing{.device_events = false});
  EXPECT_EQ(parse(minimal + "trace: {kernel_names: no}").tracing, Tracing{.kernel_names = false});
  EXPECT_NE(refusal(minimal + "trace: {kernel_names: 2}").find("true or false"), std::string::npos);
}

TEST(Scenario, LoadsAFileAndNamesItself) {
  const test::TempDir dir;
  EXPECT_EQ(load_scenario(dir.write("soak.v2.yaml", minimal)).name, "soak.v2");
  EXPECT_EQ(load_error(dir / "no.yaml"),
            (dir / "no.yaml").string() + ": cannot read the scenario: No such file or directory");
  EXPECT_EQ(load_error(dir.path()),
            dir.path().string() + ": cannot read the scenario: Is a directory");
  const auto large = dir.write("large.yaml", minimal + std::string(300'000, '#'));
  EXPECT_EQ(load_error(large),
            large.string() + ":1:1: the file is larger than the limit of 256 KiB");
}

TEST(Scenario, PointsAtMisspeltAndMisplacedKeys) {
  expect_refusals({
      {minimal + "wachdog: {}", R"(s.yaml:3:1: unknown key "wachdog"; did you mean "watchdog"?)"},
      {with_stages("[{concurency: 1}]"),
       R"(s.yaml:2:11: unknown key "concurency" in stages[0]; did you mean "concurrency"?)"},
      {with_server("{tp: 2}"),
       R"(s.yaml:2:10: unknown key "tp" in server; it belongs under server.engine)"},
      {minimal + "model: x",
       R"(s.yaml:3:1: unknown key "model"; it belongs under server.engine or api)"},
      {minimal + "api: {gates: []}",
       R"(s.yaml:3:7: unknown key "gates" in api; it belongs at the top level)"},
      {minimal + "api: {colour: 1}",
       R"(s.yaml:3:7: unknown key "colour" in api; expected kind, model, headers)"},
  });
}

TEST(Scenario, RefusesWrongValues) {
  expect_refusals({
      {"# nothing\n", "s.yaml:1:1: the scenario is empty"},
      {"- 1", "s.yaml:1:1: expected a scenario"},
      {"server: {engine: {}}", R"(s.yaml:1:1: "stages" is required)"},
      {minimal + "api: {kind: kserve}",
       R"(s.yaml:3:13: api.kind: expected openai-chat, openai-completions, http, triton-http, triton-grpc or stdin, found "kserve")"},
      {minimal + "watchdog: 10s", "s.yaml:3:11: watchdog: expected a map with keys such as stall"},
      {minimal + "watchdog: {stall: 0}",
       "s.yaml:3:19: watchdog.stall: expected a duration of at least 1ms"},
      {minimal + "watchdog: {stall: soon}",
       R"(s.yaml:3:19: watchdog.stall: "soon" is not a duration)"},
      {minimal + "trace: all", "s.yaml:3:8: trace: expected true, false, {keep: all} or"},
      {minimal + "workload: {seed: -1}", "s.yaml:3:18: workload.seed: expected a whole number"},
      {minimal + "workload: {prompt_tokens: {min: 9, max: 2}}",
       "s.yaml:3:36: workload.prompt_tokens: min (9) exceeds max (2)"},
  });
}

TEST(Server, ReadsACommand) {
  const auto listed = command_of("{command: [./serve, -n, 02, '', --port, {port}]}");
  EXPECT_EQ(listed.argv, (Words{"./serve", "-n", "02", "", "--port", "{port}"}));
  EXPECT_EQ(listed.url, "http://127.0.0.1:{port}");

  const auto split = command_of("\n  command: serve 'a b' $HOME\n  url: http://[::1]:9/v1");
  EXPECT_EQ(split.argv, (Words{"serve", "a b", "$HOME"}));
  EXPECT_EQ(split.url, "http://[::1]:9/v1");
}

TEST(Server, ReadsAUrlAlone) {
  const Scenario scenario = parse(with_server("{url: http://127.0.0.1:8000}"));
  EXPECT_EQ(std::get<RunningServer>(scenario.server.kind).url, "http://127.0.0.1:8000");
}

TEST(Server, MasksTheEnvironmentInResolvedYaml) {
  const Scenario scenario = parse(
      with_server("{command: serve, env: {TOKEN: hunter2, N: 1.50, BIND: 'hunter2:{port}'}}"));
  const std::map<std::string, std::string> env{
      {"TOKEN", "hunter2"}, {"N", "1.50"}, {"BIND", "hunter2:{port}"}};
  EXPECT_EQ(scenario.server.env, env);
  EXPECT_EQ(scenario.resolved_yaml, R"(name: "s"
stages:
  - {requests: 1}
server:
  command: serve
  env:
    TOKEN: "***"
    N: "***"
    BIND: "***{port}"
)");
}

TEST(Server, ThatAlreadyRunsMayComeWithItsWhereabouts) {
  namespace fs = std::filesystem;
  const std::string text = with_server(
      "{url: 'http://h', pid: '12', traces: rings, logs: [a, b, a], restart: up --api-key sesame}");
  const Scenario scenario = parse_scenario(text, "in/s.yaml");
  const auto& given = std::get<RunningServer>(scenario.server.kind);
  EXPECT_EQ(std::get<int>(given.pid), 12);
  EXPECT_EQ(given.traces, "rings");
  EXPECT_EQ(given.logs, (std::vector<fs::path>{"a", "b"}));
  EXPECT_EQ(given.restart, (std::vector<std::string>{"up", "--api-key", "sesame"}));
  EXPECT_EQ(scenario.resolved_yaml.find("sesame"), std::string::npos);

  const Scenario typed = parse_scenario(text, "in/s.yaml", {"server.pid=12.pid"});
  EXPECT_EQ(std::get<fs::path>(std::get<RunningServer>(typed.server.kind).pid),
            fs::current_path() / "12.pid");
}

TEST(Server, RefusesWhatCannotRun) {
  expect_refusals({
      {with_server("{}"), "s.yaml:2:9: server: one of engine, command or url is required"},
      {with_server("{engine: {}, command: x}"),
       "s.yaml:2:22: server: give engine or command, not both"},
      {with_server("{command: x}"), "s.yaml:2:10: server: cannot tell where the command listens"},
      {with_server("{command: []}"), "s.yaml:2:19: server.command: it names no program"},
      {with_server("{command: A=1 x}"),
       R"(s.yaml:2:19: server.command: it must start with a program; set "A" under server.env)"},
      {with_server("{command: x | y}"), R"(s.yaml:2:19: server.command: "|" needs a shell)"},
      {with_server("{url: 'http://h:{port}'}"), "s.yaml:2:10: server: {port} needs a command"},
      {with_server("{url: 'http://h', env: {A: b}}"), "s.yaml:2:27: server: env cannot reach"},
      {with_server("{pid: 7}"),
       "s.yaml:2:10: server: pid is for a server that already runs; give its url too"},
      {with_server("{engine: {}, logs: a}"),
       "s.yaml:2:22: server: logs is for a server that already runs; remove it"},
      {with_server("{url: 'http://h', pid: -1}"),
       "s.yaml:2:32: server.pid: expected a whole number from 1"},
      {with_server("{url: 'http://h', pid: [1, 2]}"), "s.yaml:2:32: server.pid: expected one pid"},
      {with_server("{url: 'http://h', restart: a && b}"), R"(s.yaml:2:36: server.restart: "&)"},
      {with_server("{engine: {}, env: {A: }}"), "s.yaml:2:28: server.env.A: it has no value"},
      {with_server("{engine: {tp: 65}}"),
       R"(s.yaml:2:23: server.engine.tp: expected a whole number from 1 to 64, found "65")"},
      {with_server("{engine: {device: cdua}}"),
       R"(s.yaml:2:27: server.engine.device: expected auto, cpu or cuda, found "cdua"; did you mean "cuda"?)"},
  });
}

TEST(Stages, RefusesContradictionsAndExcess) {
  std::string ones = "1";
  for (int i = 1; i < 1000; ++i) ones += ",1";
  EXPECT_EQ(parse(with_stages("[{requests: 1, concurrency: [" + ones + "]}]")).stages.size(), 1000);
  expect_refusals({
      {with_stages("[{requests: 1, concurrency: [1," + ones + "]}]"),
       "s.yaml:2:24: stages[0]: a scenario may have at most 1000 stages"},
      {with_stages("[]"), "s.yaml:2:9: stages: at least one stage is required"},
      {with_stages("[{concurrency: 1}]"), "s.yaml:2:10: stages[0]: it would never end"},
      {with_stages("[{concurrency: 1, rate: 1}]"),
       "s.yaml:2:27: stages[0]: give concurrency or rate, not both"},
      {with_stages("[{arrival: poisson}]"), "s.yaml:2:11: stages[0]: arrival needs a rate"},
      {with_stages("[{concurrency: []}]"), "s.yaml:2:24: stages[0].concurrency: the list is empty"},
      {with_stages("[{concurrency: [1, 100001]}]"),
       "s.yaml:2:28: stages[0].concurrency[1]: expected a whole number from 1 to 100,000"},
      {with_stages("[{requests: 1.5}]"), "s.yaml:2:21: stages[0].requests: expected a whole"},
      {with_stages("[{requests: 1.000}]"),
       R"(s.yaml:2:21: stages[0].requests: the point in "1.000")"},
      {with_stages("[{rate: .nan}]"),
       "s.yaml:2:17: stages[0].rate: expected a number from 0.001 to 1000000"},
      {with_stages("[{rate: [1,5, 2,5]}]"),
       "s.yaml:2:17: stages[0].rate: some commas here may mark decimals"},
  });
}

TEST(Gates, AcceptEveryMetric) {
  for (const auto& metric : reports::list_metrics({})) {
    EXPECT_EQ(
        describe(parse(minimal + "goodput: {e2e_ms: 1}\ngates: " + metric.name + "!=2").gates),
        metric.name + " != 2");
  }
}

TEST(Gates, ExplainWhatIsWrong) {
  const std::string gate = minimal + "gates: ";
  expect_refusals({
      {gate + "ttft.p99 < 1",
       R"(s.yaml:3:8: gates: unknown metric "ttft.p99"; did you mean "ttft_ms.p99"?)"},
      {gate + "tfft_ms.p99 < 1",
       R"(s.yaml:3:8: gates: unknown metric "tfft_ms.p99"; did you mean "ttft_ms.p99"?)"},
      {gate + "e2e_ms < 1",
       R"(s.yaml:3:8: gates: unknown metric "e2e_ms"; expected e2e_ms.mean, e2e_ms.std,)"},
      {gate + "duration_s = 1", R"(s.yaml:3:8: gates: unknown comparison "=")"},
      {gate + "duration_s < 5s", R"(s.yaml:3:8: gates: the limit "5s" must be a number)"},
      {gate + "duration_s < 0,5", R"(s.yaml:3:8: gates: the limit "0,5" has a comma)"},
      {gate + "[{duration_s: 1}]", "s.yaml:3:9: gates[0]: expected a condition such as"},
  });
}

TEST(Params, FollowTheCoreSchema) {
  EXPECT_EQ(json_of("{a: [+1, 010, 0x1F, 0o17, .5, 1., -1e-3, 123456789012345678901234567890]}"),
            R"({"a":[1,10,31,15,0.5,1.0,-0.001,123456789012345678901234567890]})");
  EXPECT_EQ(json_of("{a: [True, no, 1_000, inf, 'true', 'null', !!str 1, ~], stop: ['1']}"),
            R"({"a":[true,"no","1_000","inf","true","null","1",null],"stop":["1"]})");
  EXPECT_EQ(json_of(R"({logit_bias: {13: -100}, stop: "\n\t\"\\é", max_tokens: null, '<<': {}})"),
            R"({"logit_bias":{"13":-100},"stop":"\n\u0009\"\\é","max_tokens":null,"<<":{}})");
}

TEST(Params, UnquoteOnlyWellKnownParameters) {
  EXPECT_EQ(json_of("{temperature: '0.8', top_k: '40', ignore_eos: 'False', user: '7', n: many}"),
            R"({"temperature":0.8,"top_k":40,"ignore_eos":false,"user":"7","n":"many"})");
  EXPECT_EQ(json_of("{extra: {seed: '1', prompt: x}}"), R"({"extra":{"seed":"1","prompt":"x"}})");
}

TEST(Params, RefuseWhatCannotBeSent) {
  expect_refusals({
      {with_params("{stream: false}"), "s.yaml:4:12: workload.params.stream: llmbench sets this"},
      {with_params("{messages: []}"), "s.yaml:4:12: workload.params.messages: llmbench sets this"},
      {with_params("{prompt: null}"), "s.yaml:4:12: workload.params.prompt: llmbench sets this"},
      {with_params("{a: [.inf]}"), "s.yaml:4:16: workload.params.a[0]: expected a finite number"},
      {with_params("{top_p: '0,9'}"), R"(s.yaml:4:19: workload.params.top_p: "0,9" has a comma)"},
      {with_params("[a]"), "s.yaml:4:11: workload.params: expected a map"},
  });
}

}  // namespace
}  // namespace llmbench::harness
