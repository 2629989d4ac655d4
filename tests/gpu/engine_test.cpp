// The CUDA back end gives the right answers.
#include <future>
#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/engine/server.h"
#include "tests/gpu/gpu.h"

namespace llmbench::test {
namespace {

using nlohmann::json;
using Replies = std::vector<std::string>;

using Parity = GpuTest;

TEST_F(Parity, OfKernelsAndModelWithTheCpu) {
  time_limit = std::chrono::seconds(120);
  const std::string results = folder / "parity.json";
  ASSERT_EQ(execute({program("cuda_parity_gpu_test"), "--gtest_brief=1",
                     "--gtest_output=json:" + results})
                .code,
            0);
  const json suites = json::parse(read_file(results)).at("testsuites");
  int cases = 0;
  for (const json& suite : suites) {
    for (const json& test : suite.at("testsuite")) {
      EXPECT_EQ(test.at("result"), "COMPLETED") << test.at("name");
      ++cases;
    }
  }
  EXPECT_GT(cases, 0);
  figure("cases", std::to_string(cases));
}

class Tokens : public GpuTest {
 protected:
  static constexpr int prompts = 16;
  static constexpr int reply_tokens = 8;

  // Greedy replies to prompts that are all sent at once, so that batches grow and shrink.
  Replies replies_of(const Arguments& flags) const {
    RunningServer server(flags, {"timeout", "--signal=KILL", std::to_string(seconds_allowed())},
                         llmbench_path());
    std::vector<std::future<Reply>> pending;
    std::string prompt = "the";
    for (int index = 0; index < prompts; ++index) {
      prompt += fmt::format(" and {}", index);
      const json body{{"prompt", prompt},
                      {"max_tokens", reply_tokens},
                      {"temperature", 0},
                      {"ignore_eos", true}};
      pending.push_back(std::async(std::launch::async, [&server, text = body.dump()] {
        return fetch(server.port, "POST", "/v1/completions", text);
      }));
    }
    Replies replies;
    for (std::future<Reply>& future : pending) {
      const Reply reply = future.get();
      if (reply.status != 200) throw std::runtime_error(reply.body + server.process.err());
      replies.push_back(json::parse(reply.body).at("choices").at(0).at("text"));
    }
    return replies;
  }

  // Activations that had overflowed, or died away, would give one reply to every prompt.
  static void expect_varied(const Replies& replies) {
    EXPECT_GT(std::set(replies.begin(), replies.end()).size(), prompts / 2) << json(replies);
  }

  // Ranks round their shares of a sum apart, which now and then turns a near tie between two
  // tokens, and all that follows it. A wrong sum leaves no reply the same.
  static void expect_alike(const std::string& name, const Replies& replies,
                           const Replies& reference) {
    int same = 0;
    for (int index = 0; index < prompts; ++index)
      same += replies[index] == reference[index] ? 1 : 0;
    figure(name, fmt::format("{} of {} replies the same", same, prompts));
    EXPECT_GE(same, prompts * 3 / 4) << name << ":\n"
                                     << json(replies) << "\ninstead of\n"
                                     << json(reference);
  }
};

TEST_F(Tokens, OfTwoRanksAreThoseOfOne) {
  const auto on_gpu = [&](Arguments flags) {
    flags.insert(flags.end(), {"--device=cuda", "--share-gpu", "--dtype=f16"});
    return replies_of(flags);
  };
  const Replies one = on_gpu({"--tp=1"});
  expect_varied(one);
  expect_alike("one rank, against the CPU", one,
               replies_of({"--tp=1", "--device=cpu", "--dtype=f32"}));
  expect_alike("two ranks, with graphs", on_gpu({"--tp=2"}), one);
  expect_alike("two ranks, without graphs", on_gpu({"--tp=2", "--no-cuda-graphs"}), one);
}

TEST_F(Tokens, Of7bDependOnThePromptInF16) {
  if (!has_room_for_7b()) GTEST_SKIP() << no_room_for_7b;
  expect_varied(replies_of({"--model=builtin:7b", "--device=cuda", "--dtype=f16"}));
}

class HealthyRun : public GpuTest, public testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(, HealthyRun, testing::Bool(), graphs_in_name);

TEST_P(HealthyRun, PassesAndNamesTheDevice) {
  EXPECT_EQ(
      run("concurrency",
          {fmt::format("server.engine.cuda_graphs={}", GetParam()), "workload.output_tokens=8",
           "stages=[{concurrency: 1, requests: 2}, {concurrency: 16, requests: 32}]",
           "watchdog.stall=2s"})
          .code,
      0);
  EXPECT_EQ(report().at("findings"), json::array());
  EXPECT_EQ(report().at("ranks").size(), 2U);
  EXPECT_THAT(report().at("server").dump(), testing::HasSubstr("on cuda"));
  EXPECT_THAT(read_file(out / "server.log"), testing::HasSubstr(query_gpu("name")));
  figure("server", report().at("server"));
}

}  // namespace
}  // namespace llmbench::test
