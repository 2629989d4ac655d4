// `llmbench serve` as a client sees it.

#include "tests/engine/server.h"

#include <csignal>
#include <future>
#include <list>
#include <set>
#include <sstream>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace llmbench::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

constexpr const char* completions = "/v1/completions";
constexpr const char* chat = "/v1/chat/completions";

json request(const json& changes = json::object()) {
  json body{{"prompt", " the of and"},
            {"max_tokens", 40},
            {"ignore_eos", true},
            {"seed", 1},
            {"return_token_ids", true}};
  body.merge_patch(changes);
  return body;
}

struct Server : RunningServer {
  using RunningServer::RunningServer;

  Reply post(const char* path, const json& body) const {
    return fetch(port, "POST", path, body.dump());
  }
  json choice(const json& body) const {
    return json::parse(post(completions, body).body).at("choices").at(0);
  }

  std::vector<json> stream(const char* path, json body) const {
    body["stream"] = true;
    std::istringstream lines(post(path, body).body);
    std::vector<json> events;
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty())
        events.push_back(line == "data: [DONE]" ? json("done") : json::parse(line.substr(6)));
    }
    return events;
  }
};

TEST(Serve, StreamedAndWholeRepliesAgree) {
  const Server server({"--tp=2", "--no-prefix-caching"});
  const json body = request({{"prompt", nullptr},
                             {"messages", {{{"role", "user"}, {"content", " the of"}}}},
                             {"stream_options", {{"include_usage", true}}}});
  const json whole = json::parse(server.post(chat, body).body);
  EXPECT_EQ(whole["object"], "chat.completion");
  EXPECT_EQ(whole["usage"]["completion_tokens"], 40);
  EXPECT_EQ(whole["choices"][0]["finish_reason"], "length");

  const std::vector<json> events = server.stream(chat, body);
  ASSERT_EQ(events.size(), 1 + 40 + 2);
  EXPECT_EQ(events[0]["choices"][0]["delta"]["role"], "assistant");
  std::string text;
  for (int i = 1; i <= 40; ++i)
    text += events[i]["choices"][0]["delta"]["content"].get<std::string>();
  EXPECT_EQ(whole["choices"][0]["message"]["content"], text);
  EXPECT_EQ(events[40]["choices"][0]["finish_reason"], "length");
  EXPECT_EQ(events[41]["usage"], whole["usage"]);
  EXPECT_EQ(events[42], "done");

  EXPECT_EQ(json::parse(fetch(server.port, "GET", "/v1/models").body)["data"][0]["id"],
            "builtin:tiny");
  EXPECT_EQ(server.metric("generation_tokens_total"), 80);
  EXPECT_EQ(server.metric("time_to_first_token_seconds_count"), 2);
}

// Token ids. Prompts of different owners differ after the first `shared`.
std::vector<int> make_prompt(int length, int shared = 0, int owner = 0) {
  std::vector<int> prompt(length);
  for (int at = 0; at < length; ++at) prompt[at] = 3 + (at * 37 + (at < shared ? 0 : owner)) % 500;
  return prompt;
}

TEST(Serve, ASeededRequestIsTheSameAloneAsBatchedChunkedPreemptedAndCached) {
  constexpr int requests = 6;
  const auto tokens = [](const Server* server, int seed) {
    const std::array<json, 3> sampling{
        json{{"repetition_penalty", 1.3}, {"top_k", 40}},
        json{{"frequency_penalty", 0.4}, {"presence_penalty", 0.5}, {"top_p", 0.8}},
        json{{"temperature", 0.7}, {"top_k", 200}, {"top_p", 0.95}}};
    json body = request(
        {{"prompt", make_prompt(48 + 13 * seed, 40, seed)}, {"seed", seed}, {"max_tokens", 200}});
    body.merge_patch(sampling.at(seed % 3));
    return server->choice(body)["token_ids"];
  };
  const Server plain({"--tp=2", "--no-prefix-caching"});
  const Server crowded(
      {"--tp=2", "--kv-blocks=24", "--max-num-batched-tokens=19", "--max-prefill-tokens=5"});
  kill(crowded.workers().at(0), SIGSTOP);  // until they have all arrived
  std::vector<std::future<json>> together;
  together.reserve(requests);
  for (int seed = 0; seed < requests; ++seed)
    together.push_back(std::async(std::launch::async, tokens, &crowded, seed));
  EXPECT_TRUE(eventually([&] {
    return crowded.metric("num_requests_running") + crowded.metric("num_requests_waiting") ==
           requests;
  }));
  kill(crowded.workers().at(0), SIGCONT);

  int prompt_tokens = 0;
  for (int seed = 0; seed < requests; ++seed) {
    EXPECT_EQ(together[seed].get(), tokens(&plain, seed)) << seed;
    prompt_tokens += 48 + 13 * seed;
  }
  EXPECT_GT(crowded.metric("num_preemptions_total"), 0);
  EXPECT_GT(crowded.metric("prefix_cache_hits_total"), 0);
  EXPECT_EQ(crowded.metric("prefix_cache_queries_total"), prompt_tokens);
  EXPECT_EQ(crowded.metric("prompt_tokens_total"), prompt_tokens);
  EXPECT_EQ(plain.metric("prefix_cache_hits_total"), 0);
  const json first = tokens(&crowded, 0);
  EXPECT_EQ(tokens(&crowded, 0), first);  // now with its whole prompt in the cache
  EXPECT_EQ(tokens(&plain, 0), first);
  EXPECT_EQ(crowded.metric("kv_cache_usage_perc"), 0);
}

TEST(Serve, ANextTurnFindsThePromptAndTheReplyInTheCache) {
  const Server server({"--tp=2"});
  const auto complete = [&](const std::vector<int>& prompt) {
    return json::parse(server.post(completions, request({{"prompt", prompt}})).body);
  };
  std::vector<int> history = make_prompt(30);
  const json first = complete(history);
  EXPECT_EQ(first["usage"]["prompt_tokens_details"]["cached_tokens"], 0);
  for (const int token : first["choices"][0]["token_ids"]) history.push_back(token);
  const json second = complete(history);
  EXPECT_EQ(second["usage"]["prompt_tokens_details"]["cached_tokens"], 64);
  EXPECT_EQ(server.metric("prefix_cache_queries_total"), 30 + 70);
  EXPECT_EQ(server.metric("prefix_cache_hits_total"), 64);
  EXPECT_EQ(server.metric("gpu_prefix_cache_hit_rate"), 0.64);
  EXPECT_EQ(second["choices"][0], Server({"--tp=2"}).choice(request({{"prompt", history}})));
}

// So hot that quotes, backslashes, control characters and stray bytes are all drawn.
TEST(Serve, StreamedTextIsEscaped) {
  const Server server;
  const json body = request({{"temperature", 100}, {"max_tokens", 2000}, {"presence_penalty", 2}});
  std::string text;
  std::vector<int> tokens;
  for (const json& event : server.stream(completions, body)) {
    if (event == "done") break;
    text += event["choices"][0]["text"].get<std::string>();
    tokens.push_back(event["choices"][0]["token_ids"][0]);
  }
  const json whole = server.choice(body);
  EXPECT_EQ(whole["text"], text);
  EXPECT_EQ(whole["token_ids"], tokens);
  EXPECT_THAT(text, testing::AllOf(HasSubstr("\""), HasSubstr("\\"), HasSubstr("\n")));
}

TEST(Serve, APenaltyActsOnEveryShardAndOnlyOnItsOwnRequest) {
  const json plain = request({{"temperature", 0}, {"max_tokens", 200}});
  json penalised = plain;
  penalised.merge_patch({{"repetition_penalty", 1e6}, {"presence_penalty", 2}});
  const Server server({"--tp=3"});
  const auto tokens = [&](const json& body) -> std::vector<int> {
    return server.choice(body)["token_ids"];
  };
  const auto distinct = [](const std::vector<int>& ids) {
    return std::set(ids.begin(), ids.end()).size();
  };
  auto beside = std::async(std::launch::async, tokens, plain);
  EXPECT_EQ(distinct(tokens(penalised)), 200);
  const std::vector<int> unpenalised = beside.get();
  EXPECT_LT(distinct(unpenalised), 200);
  EXPECT_EQ(unpenalised, tokens(plain));
}

TEST(Serve, StopsAtAStopStringOrEos) {
  const Server server;
  const std::string text = server.choice(request())["text"];
  const size_t space = text.find(' ', text.size() / 2);
  const std::string stop = text.substr(space, 2);
  const json stopped = server.choice(request({{"stop", stop}}));
  EXPECT_EQ(stopped["text"], text.substr(0, text.find(stop)));
  EXPECT_EQ(stopped["finish_reason"], "stop");

  // So hot that every token, EOS included, is soon drawn.
  json hot = request({{"temperature", 100}, {"max_tokens", 2000}, {"presence_penalty", 2}});
  const std::vector<int> endless = server.choice(hot)["token_ids"];
  const auto eos = std::ranges::find(endless, 2);
  ASSERT_NE(eos, endless.end());
  hot["ignore_eos"] = false;
  EXPECT_EQ(server.choice(hot)["token_ids"], json(std::vector(endless.begin(), eos + 1)));
}

TEST(Serve, ABadRequestGetsItsCauseAndDisturbsNoOther) {
  const Server server;
  const json before = server.choice(request());
  Socket bystander = Socket::connect_to(server.port);
  bystander.write(
      http_request("POST", completions, request({{"max_tokens", 1000}, {"stream", true}}).dump()));
  const auto expect = [](const Reply& reply, int status, const std::string& cause) {
    EXPECT_EQ(reply.status, status) << cause;
    EXPECT_THAT(json::parse(reply.body)["error"]["message"].get<std::string>(), HasSubstr(cause));
  };
  for (const auto& [change, cause] : std::map<std::string, std::string>{
           {R"({"prompt": null})", "'prompt' is required"},
           {R"({"prompt": ""})", "must not be empty"},
           {R"({"prompt": [5, 100000]})", "token ids below"},
           {R"({"max_tokens": 0})", "'max_tokens' must be"},
           {R"({"max_tokens": 1.5})", "'max_tokens' must be"},
           {R"({"max_tokens": 2046})", "maximum context length is 2048"},
           {R"({"temperature": -1})", "'temperature' must be"},
           {R"({"top_p": 0})", "'top_p' must be"},
           {R"({"presence_penalty": "high"})", "'presence_penalty' must be"},
           {R"({"stop": [""]})", "'stop' must be"},
           {R"({"stream": "yes"})", "'stream' must be"},
           {R"({"guided_choice": ["yes"]})", "'guided_choice' is not supported"},
           {R"({"add_special_tokens": false})", "'add_special_tokens' must be true"},
           {R"({"n": 2})", "'n' must be 1"},
           {R"({"logprobs": 3})", "'logprobs' is not supported"}}) {
    expect(server.post(completions, request(json::parse(change))), 400, cause);
  }
  expect(server.post(chat, {{"messages", {1}}}), 400, "role and content");
  const json calls_a_tool{{"role", "assistant"}, {"content", ""}, {"tool_calls", {1}}};
  expect(server.post(chat, {{"messages", json::array({calls_a_tool})}}), 400, "tool_calls");
  expect(server.post(completions, request({{"model", "other"}})), 404, "builtin:tiny");
  expect(fetch(server.port, "POST", completions, "{\"prompt\": \"\xff"), 400, "not valid JSON");
  expect(fetch(server.port, "POST", completions, std::string(100'000, '[')), 400, "nested");
  expect(fetch(server.port, "POST", completions, std::string(9 << 20, ' ')), 413, "8 MiB");
  expect(fetch(server.port, "GET", completions), 405, "POST");
  expect(fetch(server.port, "GET", "/nowhere"), 404, "no such route");
  expect(fetch(server.port, "NOT HTTP", "/"), 400, "malformed");
  EXPECT_THAT(bystander.read_through("0\r\n\r\n"), HasSubstr("[DONE]"));
  EXPECT_EQ(server.choice(request()), before);
}

TEST(Serve, SlowAndSilentClientsHoldUpNoOther) {
  const Server server;
  const std::string whole = http_request("POST", completions, request().dump());
  std::list<Socket> stalled;
  for (size_t sent = 0; sent < whole.size(); ++sent)
    stalled.emplace_back(connect_to_loopback(server.port)).write(whole.substr(0, sent));
  Socket slow = Socket::connect_to(server.port);
  for (const char byte : whole.substr(0, whole.size() - 1)) slow.write({&byte, 1});

  EXPECT_EQ(server.post(completions, request()).status, 200);
  stalled.clear();
  slow.write(whole.substr(whole.size() - 1));
  EXPECT_THAT(slow.read_message(), HasSubstr("text_completion"));
}

TEST(Serve, BrokenAndEndlessFramingIsRefusedBeforeItEnds) {
  const Server server;
  const std::string start = "POST /v1/completions HTTP/1.1\r\n";
  const std::string chunked = start + "Transfer-Encoding: chunked\r\n\r\n";
  const std::string endless(10 << 20, 'x');
  const std::vector<std::pair<std::string, int>> cases{
      {"GET /" + endless, 431},
      {start + "X: " + endless, 431},
      {start + "Content-Length: 9000000\r\n\r\n", 413},
      {start + "Content-Length: -1\r\n\r\n", 400},
      {start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400},
      {chunked + "ffffff\r\n", 413},
      {chunked + "zz\r\n", 400},
      {chunked + "1;" + endless, 400},
      {chunked + "0\r\nX: " + endless, 400},
      {"\x16\x03\x01 a TLS greeting\r\n\r\n", 400}};
  for (const auto& [bytes, status] : cases) {
    Socket client = Socket::connect_to(server.port);
    client.write(bytes);
    EXPECT_THAT(client.read_message(), testing::StartsWith("HTTP/1.1 " + std::to_string(status)))
        << bytes.substr(0, 80);
  }
  EXPECT_EQ(server.post(completions, request()).status, 200);
}

TEST(Serve, AnEmptyChunkedBodyMayComeAByteAtATime) {
  const Server server;
  Socket client = Socket::connect_to(server.port);
  for (const char* piece :
       {"GET /health HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", "\r", "\n"}) {
    client.write(piece);
    ASSERT_TRUE(comes_to_rest({server.process.pid()}));
  }
  EXPECT_THAT(client.read_message(), HasSubstr("\"ok\""));
}

TEST(Serve, ListensOnLoopbackByDefault) {
  const Server server;
  const std::string sockets = read_file("/proc/net/tcp");
  EXPECT_THAT(sockets, HasSubstr(fmt::format("0100007F:{:04X} 00000000:0000 0A", server.port)));
}

TEST(Serve, KeepsAConnectionAliveAcrossPipelinedRequests) {
  const Server server;
  Socket client = Socket::connect_to(server.port);
  client.write(http_request("POST", completions, request().dump()) +
               http_request("GET", "/health?verbose"));
  EXPECT_THAT(client.read_message(), HasSubstr("text_completion"));
  EXPECT_THAT(client.read_message(), HasSubstr("\"ok\""));
}

// Stopping a worker holds requests in place for as long as the test needs.
TEST(Serve, AFullQueueGets503AndClientsThatLeaveFreeTheirBlocks) {
  const Server server({"--tp=2", "--max-num-seqs=1", "--max-num-queued-reqs=1"});
  kill(server.workers().at(0), SIGSTOP);
  {
    const std::array clients{Socket::connect_to(server.port), Socket::connect_to(server.port)};
    clients[0].write(http_request("POST", completions,
                                  request({{"max_tokens", 2000}, {"stream", true}}).dump()));
    ASSERT_TRUE(eventually([&] { return server.metric("num_requests_running") == 1; }));
    clients[1].write(http_request("POST", completions, request({{"max_tokens", 2000}}).dump()));
    ASSERT_TRUE(eventually([&] { return server.metric("num_requests_waiting") == 1; }));
    EXPECT_EQ(server.post(completions, request()).status, 503);
    EXPECT_GT(server.metric("kv_cache_usage_perc"), 0);
  }
  fetch(server.port, "GET", "/health");  // by now it has seen them go
  kill(server.workers().at(0), SIGCONT);
  EXPECT_TRUE(eventually([&] { return server.metric("request_success_total", "abort") == 2; }));
  EXPECT_EQ(server.metric("kv_cache_usage_perc"), 0);
  EXPECT_EQ(server.post(completions, request()).status, 200);
}

TEST(Serve, HealthFailsOnlyWhileWorkWaitsAndNoStepFinishes) {
  const Server server({"--tp=2", "--health-timeout=50ms"});
  const auto health = [&] { return fetch(server.port, "GET", "/health").status; };
  kill(server.workers().at(0), SIGSTOP);
  EXPECT_EQ(health(), 200);
  Socket client = Socket::connect_to(server.port);
  client.write(http_request("POST", completions, request().dump()));
  EXPECT_TRUE(eventually([&] { return health() == 503; }));
  kill(server.workers().at(0), SIGCONT);
  client.read_message();
  EXPECT_EQ(health(), 200);
}

TEST(Serve, AnIdleServerHasNoRunningThread) {
  const Server server({"--tp=4"});
  server.choice(request());
  std::vector<pid_t> ranks = server.workers();
  ranks.push_back(server.process.pid());
  ASSERT_EQ(ranks.size(), 4);
  EXPECT_TRUE(comes_to_rest(ranks));
}

TEST(Serve, NoRankOutlivesAnother) {
  for (const auto [victim, signal, code] :
       {std::array{0, SIGTERM, 0}, {0, SIGINT, 0}, {0, SIGKILL, 128 + SIGKILL}, {2, SIGKILL, 3}}) {
    Server server({"--tp=3"});
    const std::vector<pid_t> workers = server.workers();
    kill(victim == 0 ? server.process.pid() : workers.at(1), signal);
    EXPECT_EQ(server.process.wait(), code) << server.process.err();
    EXPECT_TRUE(eventually([&] { return std::ranges::none_of(workers, is_running); }));
  }
}

TEST(Serve, ABadOptionIsExit2WithItsCause) {
  const Server other;
  for (const auto& [flag, cause] : std::map<std::string, std::string>{
           {"--device=cuda", "cannot use device cuda: "},
           {"--fault=leak_kv:rank=0", "leak_kv takes request"},
           {"--fault=read_stdin", "raise tp"},
           {"--tp=10", "9 attention heads"},
           {"--model=./nowhere", "nowhere"},
           {"--model=builtin:7b", "13.5 GB"},
           {"--port=" + std::to_string(other.port), "Address already in use"}}) {
    const Finished result =
        run_program({llmbench_program, "serve", flag}, {{"CUDA_VISIBLE_DEVICES", ""}});
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
}

TEST(Serve, RequestsThatWaitForBlocksCountAsQueued) {
  const Server server({"--tp=2", "--kv-blocks=1", "--max-num-queued-reqs=1"});
  kill(server.workers().at(0), SIGSTOP);
  const json body = request({{"max_tokens", 2}});
  const std::array clients{Socket::connect_to(server.port), Socket::connect_to(server.port)};
  clients[0].write(http_request("POST", completions, body.dump()));
  ASSERT_TRUE(eventually([&] { return server.metric("num_requests_running") == 1; }));
  clients[1].write(http_request("POST", completions, body.dump()));
  ASSERT_TRUE(eventually([&] { return server.metric("num_requests_waiting") == 1; }));
  EXPECT_EQ(server.post(completions, body).status, 503);
}

}  // namespace
}  // namespace llmbench::test
