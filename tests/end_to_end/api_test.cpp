// Servers that are not OpenAI's: plain HTTP, interactive programs, and how they are started.
#include <unistd.h>

#include <mutex>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/end_to_end/run_folder.h"
#include "tests/support/namespaces.h"
#include "tests/support/socket.h"

namespace llmbench::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class ApiRun : public WithRunFolder {
 protected:
  Finished run(const std::string& yaml, const Process::Environment& added = {}) const {
    fs::remove_all(out);
    return run_program(
        {llmbench_program, "run", scratch.write("my files/s.yaml", yaml), "--out", out}, added);
  }

  json stage() const { return report().at("stages").at(0); }
  std::string log() const { return read_file(out / "server.log"); }
};

class PlainHttp : public ApiRun {
 protected:
  Finished run_with(const std::string& server_keys, const std::string& stages,
                    const Process::Environment& added = {{"KEY", "open-sesame"}}) const {
    return run(fmt::format("server: {{url: '{}/v1', {}}}\nstages: {}\n", server_.url(), server_keys,
                           stages) +
                   R"(
api:
  kind: http
  path: /llama/
  headers: {Authorization: "Bearer ${KEY}", user-agent: mine}
  body: {prompts: [{prompt}], max_gen_len: {max_tokens}}
  text: results[0].generation
workload: {prompt_tokens: 2, output_tokens: 7, params: {top_k: 5}}
)",
               added);
  }

  std::vector<std::string> take_requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  std::string answer(const std::string& request) {
    const std::scoped_lock lock(mutex_);
    // /metrics is asked on a connection of its own, in no fixed order.
    if (!request.empty() && request.find("/metrics ") == std::string::npos)
      requests_.push_back(request);
    if (request.starts_with("GET /v1/up "))
      return requests_.size() < 3 ? "404 No\r\n\r\n" : "204 Up\r\n\r\n";
    if (!request.starts_with("POST /v1/llama/ ")) return "404 No\r\n\r\n";
    if (request.find("refuse") != std::string::npos) return "401 No\r\n\r\nbad key open-sesame";
    return "200 OK\r\n\r\n"
           R"({"results": [{"generation": "one two three"}]})";
  }

  std::mutex mutex_;
  std::vector<std::string> requests_;
  MockServer server_{
      [this](Socket& client) { client.write("HTTP/1.0 " + answer(client.read_message())); }};
};

TEST_F(PlainHttp, SendsTheTemplateAndMeasuresOnlyWhatItCan) {
  const Finished result = run_with("", "[{requests: 1}, {requests: 1, params: {top_k: 9}}]");
  ASSERT_EQ(result.code, 0) << result.out << result.err;
  EXPECT_THAT(take_requests(),
              ElementsAre(StartsWith("GET /v1/health "),
                          AllOf(HasSubstr("\r\nAuthorization: Bearer open-sesame\r\n"),
                                Not(HasSubstr("llmbench")), HasSubstr(R"({"prompts":[" )"),
                                HasSubstr(R"("],"max_gen_len":7,"top_k":5})")),
                          HasSubstr(R"("top_k":9})")));
  EXPECT_EQ(stage()["output_tokens"], 3);
  EXPECT_GT(stage()["e2e_ms"]["p50"], 0);
  EXPECT_FALSE(stage()["ttft_ms"].contains("p50"));
  EXPECT_THAT(result.out, Not(HasSubstr("fewer tokens")));
  EXPECT_THAT(read_file(out / "requests.jsonl"), HasSubstr(R"("parameter_set":1)"));
  expect_analyze_agrees(0, result.out);
}

TEST_F(PlainHttp, AHeadersValueStaysOutOfTheRunFolderAndOnItsLine) {
  const Finished result = run_with("", "[{requests: 1, params: {refuse: true}}]");
  EXPECT_EQ(result.code, 1) << result.err;
  EXPECT_THAT(result.out, HasSubstr("HTTP 401: bad key ***"));
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(out)) {
    if (!entry.is_regular_file()) continue;
    EXPECT_THAT(read_file(entry), Not(HasSubstr("sesame"))) << entry;
  }

  const Finished refused = run_with("", "[{requests: 1}]", {{"KEY", "sesame\r\nX-Other: 1"}});
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, AllOf(HasSubstr("line break"), Not(HasSubstr("sesame"))));
}

TEST_F(PlainHttp, IsReadyByAPathOrWithNoRequestByAnOpenPort) {
  EXPECT_EQ(run_with("ready: {path: /up}", "[{requests: 1}]").code, 0);
  const auto asked = StartsWith("GET /v1/up ");
  EXPECT_THAT(take_requests(), ElementsAre(asked, asked, asked, StartsWith("POST")));

  EXPECT_EQ(run_with("ready: {port: {port}}", "[{requests: 1}]").code, 0);
  EXPECT_THAT(take_requests(), ElementsAre(StartsWith("POST")));

  const Finished never =
      run_with("ready: {path: /none, status: 204}, startup_timeout: 1s", "[{requests: 1}]");
  EXPECT_EQ(never.code, 2);
  EXPECT_THAT(never.err, HasSubstr("/none answers 404"));
}

TEST_F(ApiRun, FillsPlaceholdersAndWaitsForTheLog) {
  scratch.write(
      "my files/start.sh",
      R"(echo "in $LLMBENCH_SCENARIO_DIR"; test "$1" = "$LLMBENCH_PROGRAM" && exec "$@")");
  const std::string start =
      "stages: [{requests: 2}]\nserver:\n  command: sh {dir}/start.sh {llmbench} serve --port "
      "{port}\n";
  const Finished result = run(start + "  ready: {log: my files}");
  EXPECT_EQ(result.code, 0) << result.out << result.err;
  EXPECT_THAT(log(), HasSubstr("in " + (scratch / "my files").string()));

  const Finished never = run(start + "  ready: {log: warmed up}\n  startup_timeout: 1s");
  EXPECT_EQ(never.code, 2);
  EXPECT_THAT(never.err, HasSubstr(R"(it has not printed "warmed up")"));
}

class Typing : public ApiRun {
 protected:
  Finished run_script(const std::string& script, const std::string& api_keys,
                      const std::string& server_keys = "", const std::string& rest = "") const {
    scratch.write("my files/chat.sh", script);
    return run(
        fmt::format("server: {{command: [sh, '{{dir}}/chat.sh'], {}}}\napi: {{kind: stdin, "
                    "{}}}\nstages: [{{requests: 3}}]\n{}",
                    server_keys, api_keys, rest));
  }
};

TEST_F(Typing, ByDefaultAReplyIsALineOfStandardOutput) {
  const Finished result = run_script(
      R"(echo a banner; while read -r line; do echo a warning >&2; echo "got $line"; done)", "");
  ASSERT_EQ(result.code, 0) << result.out << result.err;
  EXPECT_EQ(stage()["output_tokens"], 3 * 65);
  EXPECT_THAT(log(), AllOf(HasSubstr("a banner\n"), HasSubstr("a warning\n"), HasSubstr("****")));
}

TEST_F(Typing, LinesAndRepliesMayBeLongerThanAPipeOrATerminalHolds) {
  for (const bool terminal : {false, true}) {
    const Finished result = run_script(
        R"(test -t 0 && test -t 1 && echo on a terminal; while printf '> > '; do head -n 1; done)",
        fmt::format("prompt: '> ', terminal: {}", terminal), "",
        "workload: {prompt_tokens: 30000}");
    // Inconclusive where such prompts are slow to write, which is beside the point here.
    ASSERT_THAT(result.code, testing::AnyOf(0, 4)) << result.out << result.err;
    EXPECT_EQ(stage()["output_tokens"], 3 * 30000);
    EXPECT_EQ(log().starts_with("on a terminal"), terminal);
  }
}

TEST_F(Typing, TheEngineIsStartedInteractively) {
  const Finished result =
      run("server: {engine: {tp: 2}}\napi: {kind: stdin}\nstages: [{requests: 3}]");
  ASSERT_EQ(result.code, 0) << result.out << result.err;
  EXPECT_EQ(stage()["requests"]["completed"], 3);
  EXPECT_GT(report()["ranks"][1]["collectives"], 3 * 32);
}

TEST_F(Typing, AProgramThatNeverReadsIsAHang) {
  const Finished result = run_script("printf '> '; exec sleep 100", "prompt: '> '", "",
                                     "workload: {prompt_tokens: 30000}\nwatchdog: {stall: 500ms}");
  EXPECT_EQ(result.code, 3) << result.out << result.err;
  EXPECT_EQ(stage()["requests"]["hung"], 1);
}

TEST_F(Typing, AServerMayHaveASmallSharedMemoryOfItsOwn) {
  const Finished result = run_script(
      R"sh(echo "uid $(id -u), $(($(stat -f -c '%b * %S' /dev/shm))) bytes"; exec cat)sh", "",
      "shm_size: 1MiB");
  if (const char* reason = why_no_shm_size(); reason != nullptr && result.code == 2) {
    EXPECT_THAT(result.err, HasSubstr("server.shm_size needs a user and a mount namespace"));
    GTEST_SKIP() << reason;
  }
  EXPECT_EQ(result.code, 0) << result.out << result.err;
  EXPECT_THAT(log(), StartsWith(fmt::format("uid {}, 1048576 bytes\n", geteuid())));
  EXPECT_NE(fs::space("/dev/shm").capacity, 1048576);
}

}  // namespace
}  // namespace llmbench::test
