#include <algorithm>
#include <set>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/load/simulation.h"

namespace llmbench::harness {
namespace {

using reports::Outcome;
using reports::Parameters;
using reports::RequestRecord;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Reply = Simulation::Reply;

template <typename T>
std::set<T> distinct(const std::vector<T>& values) {
  return {values.begin(), values.end()};
}

std::multiset<std::string> requests_sent(int seed, uint64_t server_seed) {
  Simulation load(fmt::format("workload:\n  seed: {}", seed) + R"(
  turns: {min: 1, max: 4}
  prompt_tokens: {min: 4, max: 9}
  shared_prefix: {tokens: 3, groups: 5}
  cancel: 10%
  think_time: {min: 0, max: 9ms}
  mix: [{params: {n: 1}}, {output_tokens: {min: 2, max: 50}}]
  draw: {seed: {min: 0, max: 999}}
stages: [{concurrency: 3, duration: 50ms, warmup: true}, {concurrency: 8, requests: 99}])");
  load.answer = [random = Random{server_seed}](auto&) mutable {
    return Reply{random.within(Range<int64_t>{ms, 20 * ms})};
  };
  load.run();
  std::multiset<std::string> requests;
  for (const RequestRecord& record : load.recorded.requests) {
    const Prompt& prompt = load.prompts.at(record.id - 1);
    if (record.stage == 0) continue;
    requests.insert(fmt::format("{} {} {} {} {}", prompt.text, prompt.output_tokens,
                                prompt.params_json, prompt.history.size(), record.output_tokens));
  }
  return requests;
}

TEST(Requests, DependOnTheSeedAndNotOnTheOrderOfReplies) {
  const auto requests = requests_sent(1, 1);
  EXPECT_EQ(requests.size(), 99);
  EXPECT_EQ(requests, requests_sent(1, 2));
  EXPECT_NE(requests, requests_sent(2, 1));
}

TEST(Requests, CoverTheirRangesOfLengths) {
  Simulation load(R"(workload: {prompt_tokens: {min: 4, max: 6}, output_tokens: {min: 1, max: 2}}
stages: [{requests: 200}])");
  std::set<std::pair<int64_t, int>> shapes;
  for (const Prompt& prompt : load.run().prompts)
    shapes.emplace(std::ranges::count(prompt.text, ' '), prompt.output_tokens);
  EXPECT_EQ(shapes, (decltype(shapes){{4, 1}, {4, 2}, {5, 1}, {5, 2}, {6, 1}, {6, 2}}));
}

TEST(Requests, AreUniqueAcrossStagesUntilTheWordsRunOut) {
  Simulation one_word("workload: {prompt_tokens: 1}\nstages: [{burst: 56}, {requests: 200}]");
  EXPECT_EQ(distinct(one_word.run().texts()).size(), 256);
  Simulation two_words(
      "workload: {prompt_tokens: 2}\nstages: [{concurrency: [1, 2], duration: 10s}]");
  EXPECT_EQ(distinct(two_words.run().texts()).size(), 3000);
}

TEST(Requests, ShareAPrefixOnlyWithinAGroupAndAStage) {
  Simulation load(R"(workload: {prompt_tokens: 8, shared_prefix: {tokens: 50, groups: 3}}
stages: [{requests: 40, warmup: true}, {requests: 40}])");
  std::set<std::string> starts;
  for (const std::string& text : load.run().texts()) {
    EXPECT_EQ(std::ranges::count(text, ' '), 58);
    starts.insert(text.substr(0, 100));
  }
  EXPECT_EQ(starts.size(), 6);
  EXPECT_EQ(distinct(load.texts()).size(), 80);
  EXPECT_EQ(load.recorded.stages[0].plan.role, reports::StageRole::warmup);
}

TEST(Chats, HoldTheServersRepliesAndEndAtAFailure) {
  Simulation load(R"(workload: {turns: 3, prompt_tokens: 5, think_time: 20ms}
stages: [{rate: 1, arrival: constant, requests: 6}])");
  load.answer = [](const RequestRecord& request) { return Reply{.fails = request.id == 5}; };
  EXPECT_THAT(load.run().send_times(), ElementsAre(0, 30, 60, 1000, 1030));
  const std::vector<std::string> texts = load.texts();
  EXPECT_EQ(load.prompts[2].whole_text(),
            texts[0] + " answer 1" + texts[1] + " answer 2" + texts[2]);
  EXPECT_EQ(load.prompts[2].history.at(3).role, "assistant");
  EXPECT_EQ(load.recorded.requests[2].turn, 2);
  EXPECT_EQ(load.recorded.requests[2].prompt_words, 19);
  EXPECT_TRUE(load.prompts[3].history.empty());
  EXPECT_EQ(load.recorded.stages[0].plan.load, "1 chats/s");
}

TEST(Cancelling, TakesItsShareBeforeTheLastTokenAndEndsTheChat) {
  Simulation load(
      "workload: {turns: 5, output_tokens: 4, cancel: 20%}\nstages: [{requests: 2000}]");
  std::multiset<int64_t> lengths;
  bool was_cancelled = false;
  for (const RequestRecord& request : load.run().recorded.requests) {
    EXPECT_FALSE(was_cancelled && request.turn > 0);
    was_cancelled = request.outcome == Outcome::cancelled;
    if (was_cancelled) lengths.insert(request.output_tokens);
  }
  EXPECT_NEAR(static_cast<double>(lengths.size()), 400, 55);
  EXPECT_THAT(std::set(lengths.begin(), lengths.end()), ElementsAre(1, 2, 3));
  EXPECT_EQ(load.generator().status().failed, 0);
}

TEST(Cancelling, KeepsBelowALengthThatTheParametersSet) {
  for (const std::string keys : {"params: {max_tokens: 3}", "draw: {max_tokens: [2, 3]}",
                                 "params: {max_tokens: null, max_completion_tokens: 3}"}) {
    Simulation load("stages: [{requests: 50, output_tokens: 99, cancel: 100%, " + keys + "}]");
    std::set<int64_t> lengths;
    for (const RequestRecord& request : load.run().recorded.requests)
      lengths.insert(request.output_tokens);
    EXPECT_THAT(lengths, ElementsAre(1, 2)) << keys;
  }
}

TEST(Parameters, AreMergedOverTheWorkloadsAndListedOnce) {
  Simulation load(R"(workload: {params: {top_k: 5, stop: ["."], more: {a: 1, b: x}}}
stages: [{burst: 1}, {burst: 1, params: {top_k: null, more: {a: 2}}}, {burst: 1, params: {top_k: 5}}])");
  EXPECT_EQ(load.run().prompts[1].params_json,
            R"({"top_k":null,"stop":["."],"more":{"a":2,"b":"x"}})");
  EXPECT_EQ(load.recorded.requests[1].parameter_set, 1);
  EXPECT_EQ(load.recorded.requests[2].parameter_set, 0);
  EXPECT_THAT(load.recorded.manifest.parameter_sets,
              ElementsAre(Parameters{{"top_k", "5"}, {"more.a", "1"}, {"more.b", "\"x\""}},
                          Parameters{{"more.a", "2"}, {"more.b", "\"x\""}}));
}

TEST(Parameters, OfAMixAndOfShortListsAreInTheRequestsSet) {
  Simulation load(R"(
workload:
  params: {more: {seed: 0}}
  mix: [{weight: 3, params: {n: 1}}, {weight: 0}, {params: {n: 2}, output_tokens: 9}]
  draw: {top_k: [1, 2, 3], echo: [true, false], more.seed: {min: 5, max: 6}}
stages: [{requests: 1000}])");
  int rare = 0;
  std::set<std::string> drawn;
  for (const RequestRecord& request : load.run().recorded.requests) {
    Parameters set = load.recorded.manifest.parameter_sets.at(request.parameter_set);
    const Prompt& prompt = load.prompts[request.id - 1];
    const int seed = request.drawn_json.find(R"("more.seed":5)") != std::string::npos ? 5 : 6;
    EXPECT_EQ(prompt.params_json,
              fmt::format(R"({{"more":{{"seed":{}}},"n":{},"echo":{},"top_k":{}}})", seed, set["n"],
                          set["echo"], set["top_k"]));
    EXPECT_FALSE(set.contains("more.seed"));
    EXPECT_EQ(prompt.output_tokens == 9, set.contains("output_tokens"));
    rare += set["n"] == "2" ? 1 : 0;
    drawn.insert(request.drawn_json);
  }
  EXPECT_NEAR(rare, 250, 45);
  EXPECT_EQ(drawn.size(), 12);
}

const std::map<std::string, std::string> four_rows{
    {"d.csv", "prompt,output_tokens\na,1\nb b,2\nc c c,3\nd d d d,4\n"}};

TEST(Dataset, IsSharedOutAmongTheStagesAndSparedByAWarmUp) {
  Simulation load(R"(workload: {dataset: "{dir}/d.csv"}
stages: [{requests: 4, warmup: true}, {requests: 2}, {requests: 2, output_tokens: 9}])",
                  four_rows);
  const std::vector<std::string> texts = load.run().texts();
  EXPECT_THAT(std::vector(texts.begin() + 4, texts.end()),
              UnorderedElementsAre("a", "b b", "c c c", "d d d d"));
  EXPECT_EQ(distinct(texts).size(), 8);
  for (const RequestRecord& request : load.recorded.requests)
    EXPECT_EQ(request.requested_tokens, request.stage == 2 ? 9 : request.prompt_words);
  EXPECT_THAT(load.generator().notes(), ElementsAre());
}

TEST(Dataset, IsShuffledByTheSeedAndCyclesWithANote) {
  std::set<std::vector<std::string>> orders;
  for (int seed = 0; seed < 4; ++seed) {
    Simulation load("stages: [{requests: 7}]\nworkload: {dataset: '{dir}/d.csv', seed: " +
                        std::to_string(seed) + "}",
                    four_rows);
    orders.insert(load.run().texts());
    EXPECT_THAT(load.generator().notes(), ElementsAre(HasSubstr("so 3 chats began with text")));
  }
  EXPECT_GT(orders.size(), 1);
}

TEST(Dataset, GivesItsTurnsAndTheLengthsOfItsReplies) {
  Simulation load(R"(workload: {dataset: "{dir}/d.json"}
stages: [{requests: 2}, {requests: 2, turns: 1}])",
                  {{"d.json", R"([{"conversations": [{"from": "system", "value": "S"},
  {"from": "human", "value": "Q"}, {"from": "gpt", "value": "one two"},
  {"from": "human", "value": "R"}, {"from": "gpt", "value": "one two three"}]}])"}});
  EXPECT_THAT(load.run().texts(), ElementsAre("Q", "R", "Q", "Q"));
  EXPECT_EQ(load.prompts[1].whole_text(), "S\nQ answer 1\nR");
  EXPECT_EQ(load.prompts[1].output_tokens, 3);
}

TEST(Dataset, ThatLacksReplyLengthsIsNotedUnlessTheScenarioHasThem) {
  const auto notes_on = [](const std::string& stages, const std::string& rows) {
    const Simulation load("workload: {dataset: '{dir}/d.csv'}\nstages: " + stages,
                          {{"d.csv", rows}});
    return load.inputs().datasets().begin()->second.data.notes;
  };
  const std::string misnamed = "prompt,reply_size\na,1\nb,2\n";
  EXPECT_THAT(notes_on("[{requests: 1}, {requests: 1}]", misnamed),
              ElementsAre(HasSubstr("no reply length for 2 turns, so 32 tokens")));
  EXPECT_THAT(notes_on("[{requests: 1}]", "prompt,output_tokens\na,1\nb,\n"),
              ElementsAre(HasSubstr("for 1 turn,")));
  EXPECT_THAT(notes_on("[{requests: 1}]", "prompt,answer\na,b\n"), ElementsAre());
  EXPECT_THAT(notes_on("[{requests: 1, output_tokens: 9}]", misnamed), ElementsAre());
}

TEST(Dataset, WithoutTimesCannotBeReplayed) {
  EXPECT_THAT([] { Simulation("stages: [{replay: '{dir}/d.csv'}]", four_rows); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("d.csv: it has no timestamps")));
}

TEST(Tokenizer, CountsWhatTheServerDidNot) {
  Simulation load(R"(
workload: {tokenizer: "builtin:tiny", prompt_tokens: 20, shared_prefix: 13, turns: 2}
stages: [{requests: 2}])");
  const std::vector<RequestRecord>& requests = load.run().recorded.requests;
  const PromptWriter& writer = load.inputs().writer();
  EXPECT_EQ(writer.count(load.prompts[0].text), 33);
  EXPECT_EQ(requests[0].prompt_tokens, 33);
  EXPECT_EQ(requests[1].prompt_tokens, writer.count(load.prompts[1].whole_text()));
  EXPECT_EQ(requests[1].output_tokens, writer.count(" answer 2"));
  EXPECT_EQ(requests[1].counted_by, reports::TokenSource::tokenizer);
}

}  // namespace
}  // namespace llmbench::harness
