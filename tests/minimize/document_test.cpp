#include "harness/minimize/document.h"

#include <gmock/gmock.h>

#include "harness/minimize/export.h"
#include "harness/minimize/symptom.h"
#include "tests/minimize/documents.h"
#include "tests/support/files.h"

namespace llmbench::minimize {
namespace {

namespace fs = std::filesystem;
using enum Quantity;
using harness::yaml::write_document;
using reports::CauseKind;
using reports::Finding;
using reports::FindingKind;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Candidate without(const Document& document, const std::string& name) {
  Candidate candidate = document.shape().whole;
  for (size_t index = 0; index < document.shape().features.size(); ++index) {
    if (document.shape().features[index].name == name) candidate.dropped.insert(index);
  }
  return candidate;
}

Candidate smallest(const Shape& shape, size_t stage) {
  Candidate candidate{{shape.whole.steps[stage]}};
  Step& step = candidate.steps[0];
  step.own_pacing = false;
  for (const Quantity quantity : quantities) {
    if (quantity != reply || step.numbers[reply] != locked) step.numbers[quantity] = 1;
  }
  for (size_t index = 0; index < shape.features.size(); ++index) candidate.dropped.insert(index);
  return candidate;
}

TEST(Document, EveryExampleCanBeWrittenWholeAndAtItsSmallest) {
  int examples = 0;
  for (const char* folder : {"faults", "load", "pytorch"}) {
    for (const auto& file :
         fs::directory_iterator(fs::path(LLMBENCH_SOURCE_DIR) / "scenarios" / folder)) {
      if (file.path().extension() != ".yaml") continue;
      SCOPED_TRACE(file.path());
      ++examples;
      const harness::Scenario original =
          harness::parse_scenario(test::read_file(file), "test.yaml");
      const Document document = test::read_document(test::read_file(file));
      const harness::Scenario whole = test::scenario_of(document, document.shape().whole);
      ASSERT_EQ(whole.stages.size(), original.stages.size());
      for (size_t index = 0; index < whole.stages.size(); ++index) {
        const auto summary = [&](const harness::Scenario& scenario) {
          const harness::Stage& stage = scenario.stages[index];
          const harness::Workload& load = stage.workload;
          return std::tuple(stage.load.index(), stage.requests, stage.duration, stage.warmup,
                            stage.search.has_value(), load.dataset, load.output_tokens.max,
                            load.mix.size(), load.draws.size(), load.cancel.share,
                            load.shared_prefix.tokens, load.think_time.max, load.seed);
        };
        EXPECT_EQ(summary(whole), summary(original));
        const harness::Scenario least =
            test::scenario_of(document, smallest(document.shape(), index));
        EXPECT_EQ(least.stages.at(0).requests, 1);
        EXPECT_EQ(least.workload.params_json + least.stages[0].params_json, "{}{}");
        EXPECT_FALSE(least.workload.dataset);
      }
    }
  }
  EXPECT_GT(examples, 20);
}

TEST(Document, WritesWhatStagesShareOnceAndLeavesOutGates) {
  const Document document = test::read_document(R"(
server: {engine: {fault: crash}}
workload: {prompt_tokens: {min: 1, max: 9}, seed: 3, cancel: 5%, params: {a: {b: 1, c: "2"}}}
stages:
  - {concurrency: [2, 4], requests: 8, cancel: 0, params: {a: {b: null}}, gates: [e2e_ms.max < 9]}
gates: [requests.failed == 0])");
  EXPECT_EQ(write_document(document.write(document.shape().whole)), R"(server:
  engine:
    fault: crash
workload:
  seed: 3
  prompt_tokens:
    min: 1
    max: 9
  output_tokens: 32
  params:
    a:
      b: null
      c: "2"
stages:
  - {concurrency: 2, requests: 8}
  - {concurrency: 4, requests: 8}
)");
}

TEST(Document, DropsAParameterWhereverItIsSet) {
  const Document document = test::read_document(R"(
server: {url: "http://127.0.0.1:1"}
api: {kind: http, path: /, body: {model: m, inputs: "{prompt}", options: {penalty: 1}}}
workload:
  params: {options: {penalty: 2}}
  mix: [{params: {options: {penalty: 3}}}, {params: {top_k: 1}}]
stages: [{requests: 1, draw: {options.penalty: [4, 5]}}])");
  const std::string text = write_document(document.write(without(document, "options.penalty")));
  EXPECT_THAT(text, Not(HasSubstr("options")));
  EXPECT_THAT(text, HasSubstr("top_k: 1"));
  EXPECT_EQ(without(document, "model"), document.shape().whole);
  EXPECT_EQ(document.shape().whole.steps[0].numbers[reply],
            locked);  // the body has no place for it
}

TEST(Document, LeavesTheLengthThatAnInteractiveServerIsStartedWith) {
  const Document document = test::read_document(
      "{server: {engine: {}}, api: {kind: stdin}, workload: {output_tokens: 7}, stages: "
      "[{requests: 4}]}");
  EXPECT_EQ(test::scenario_of(document, smallest(document.shape(), 0)).workload.output_tokens.max,
            7);
}

harness::Scenario anchored(const std::string& yaml, const Home& home) {
  TreeNode tree = test::read_tree(yaml);
  anchor_paths(tree, home);
  return harness::parse_scenario(write_document(tree), "/elsewhere/minimal.yaml");
}

std::vector<std::string> anchored_command(const std::string& command, const Home& home) {
  const harness::Scenario scenario =
      anchored("stages: [{requests: 1}]\nserver:\n  command: " + command, home);
  return std::get<harness::CommandServer>(scenario.server.kind).argv;
}

TEST(Export, PathsMeanWhatTheyDidAtHome) {
  const test::TempDir work;
  work.write("app/main.py", "");
  work.write("model/config.json", "");
  const Home home{"/my scenarios", work.path()};
  EXPECT_THAT(anchored_command("python {dir}/a.py {port}", home),
              ElementsAre("python", "/my scenarios/a.py", "{port}"));
  EXPECT_THAT(anchored_command("uvicorn app.main:api --port {port}", home),
              ElementsAre("env", "-C", work.path().string(), "uvicorn", "app.main:api", "--port",
                          "{port}"));
  EXPECT_THAT(anchored_command("[sh, -c, '$LLMBENCH_SCENARIO_DIR/go {port}']", home),
              ElementsAre("env", "LLMBENCH_SCENARIO_DIR=/my scenarios", "sh", "-c",
                          "$LLMBENCH_SCENARIO_DIR/go {port}"));

  const harness::Scenario scenario = anchored(R"(
server: {engine: {model: model}}
workload: {dataset: rows.csv, tokenizer: owner/name}
stages: [{requests: 1}, {replay: "{dir}/trace.jsonl"}])",
                                              home);
  EXPECT_EQ(std::get<harness::EngineServer>(scenario.server.kind).model, work / "model");
  EXPECT_EQ(scenario.workload.tokenizer, "owner/name");
  EXPECT_EQ(scenario.stages[0].workload.dataset, work / "rows.csv");
  EXPECT_EQ(scenario.stages[1].workload.dataset, "/my scenarios/trace.jsonl");

  const harness::Scenario shaped =
      anchored("server: {engine: {model: 'random:model'}}\nstages: [{requests: 1}]", home);
  EXPECT_EQ(std::get<harness::EngineServer>(shaped.server.kind).model,
            "random:" + (work / "model").string());
}

TEST(Export, ARunningServerIsFoundAndRestartedFromTheScenariosFolder) {
  const harness::Scenario scenario = anchored(R"(
server: {url: "http://127.0.0.1:1", pid: run/pid, logs: [a.log], restart: make restart}
stages: [{requests: 1}])",
                                              {"/scenarios", "/cwd"});
  const auto& server = std::get<harness::RunningServer>(scenario.server.kind);
  EXPECT_EQ(std::get<fs::path>(server.pid), "/scenarios/run/pid");
  EXPECT_THAT(server.logs, ElementsAre("/scenarios/a.log"));
  EXPECT_THAT(server.restart, ElementsAre("env", "-C", "/scenarios", "make", "restart"));
}

TEST(Export, WithholdsSecretsAndNothingElse) {
  TreeNode tree = test::read_tree(R"(
server:
  command: [serve, --api-key, hunter2-a, "{port}"]
  env: {HF_TOKEN: hunter2-b, NCCL_DEBUG: WARN, DB: "postgres://me:hunter2-c@db"}
api:
  headers: {X-Key: hunter2-d, Authorization: "Bearer ${KEY}", Accept: text/plain}
stages: [{requests: 1, params: {password: hunter2-e, stop: "***"}}])");
  EXPECT_THAT(withhold_secrets(tree),
              ElementsAre(HasSubstr("Export HF_TOKEN"), HasSubstr("Export DB"),
                          HasSubstr("Export HEADER_X_KEY"), HasSubstr("in server.command.2."),
                          HasSubstr("in stages.0.params.password.")));
  const std::string text = write_document(tree);
  EXPECT_THAT(text, Not(HasSubstr("hunter2")));
  for (const char* kept : {"NCCL_DEBUG: WARN", "Bearer ${KEY}", "text/plain", "${HEADER_X_KEY}"})
    EXPECT_THAT(text, HasSubstr(kept));
}

Finding stuck(CauseKind cause, int line, int rank = 1) {
  return {
      .kind = FindingKind::missing_rank,
      .culprits = {rank},
      .seq = 100 + rank,
      .cause = reports::Cause{.kind = cause, .pid = rank, .stack = {{"serve", "server.py", line}}}};
}

Finding leak_of(reports::Resource resource) {
  return {.kind = FindingKind::leak, .leak = reports::Leak{resource}};
}

Outcome outcome_of(std::vector<Finding> found, const Finding& wanted, int64_t completed = 1) {
  reports::Report report{.findings = std::move(found), .stages = {{.finished = true}}};
  report.stages[0].metrics.requests.completed = completed;
  return judge(report, symptom_of(wanted));
}

TEST(Symptom, IsTheSameOnAnotherRankButNotAtAnotherLine) {
  const Finding wanted = stuck(CauseKind::lock_wait, 40);
  EXPECT_EQ(outcome_of({stuck(CauseKind::lock_wait, 40, 3)}, wanted), Outcome::recurred);
  EXPECT_EQ(outcome_of({stuck(CauseKind::lock_wait, 41)}, wanted), Outcome::missed);
  EXPECT_EQ(outcome_of({stuck(CauseKind::sleep, 40)}, wanted), Outcome::missed);
  EXPECT_EQ(outcome_of({{.kind = FindingKind::missing_rank}}, wanted), Outcome::unclear);
  for (const CauseKind cause : {CauseKind::busy_loop, CauseKind::pipe_full, CauseKind::stdin_read})
    EXPECT_EQ(outcome_of({stuck(cause, 41)}, stuck(cause, 40)), Outcome::recurred);
}

TEST(Symptom, TheHolderOfALockAndThoseWhoQueueForItAreOneStall) {
  const auto stall = [](CauseKind cause, int line) {
    Finding finding = stuck(cause, line);
    finding.kind = FindingKind::host_stall;
    return finding;
  };
  const Symptom queue =
      symptom_of(stall(CauseKind::lock_wait, 40), {"server.py:40", "server.py:41"});
  EXPECT_EQ(judge({.findings = {stall(CauseKind::sleep, 41)}}, queue, {"server.py:41"}),
            Outcome::recurred);
  EXPECT_EQ(judge({.findings = {stall(CauseKind::sleep, 70)}}, queue, {"server.py:70"}),
            Outcome::missed);
}

TEST(Symptom, TellsKernelsAndResourcesApart) {
  const Finding kernel{.kind = FindingKind::kernel_stall, .kernel = "apply_penalties"};
  EXPECT_EQ(outcome_of({{.kind = FindingKind::kernel_stall, .kernel = "linear"}}, kernel),
            Outcome::missed);
  const Finding fds = leak_of(reports::Resource::fds);
  const Finding rss = leak_of(reports::Resource::rss);
  EXPECT_EQ(outcome_of({rss}, fds), Outcome::missed);
  EXPECT_EQ(outcome_of({rss, fds}, fds), Outcome::recurred);
  EXPECT_EQ(outcome_of({kernel, fds}, fds), Outcome::missed);
}

TEST(Symptom, ARunInWhichEveryRequestFailedShowsNothing) {
  EXPECT_EQ(outcome_of({}, stuck(CauseKind::sleep, 1), 1), Outcome::missed);
  EXPECT_EQ(outcome_of({}, stuck(CauseKind::sleep, 1), 0), Outcome::unclear);
}

}  // namespace
}  // namespace llmbench::minimize
