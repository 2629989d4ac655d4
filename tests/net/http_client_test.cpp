#include <sys/resource.h>

#include <algorithm>
#include <optional>

#include <gmock/gmock.h>

#include "harness/load/net/reply_parser.h"
#include "tests/net/support.h"
#include "tests/support/process.h"

namespace llmbench::harness {
namespace {

using reports::FailureKind;
using testing::EndsWith;
using testing::HasSubstr;

TestServer::Handler answer_once(std::string_view reply) {
  return [reply](test::Socket& client, int) {
    client.read_message();
    client.write(reply);
  };
}

void prepare(EventLoop& loop, HttpClient& client, int calls) {
  bool ready = false;
  client.prepare(calls, [&] { ready = true; });
  loop.run_until([&] { return ready; });
  ASSERT_TRUE(ready);
}

void expect_answers(EventLoop& loop, HttpClient& client, int calls) {
  std::vector<Answer> answers(calls);
  for (Answer& answer : answers) start_call(client, answer);
  loop.run_until([&] { return std::ranges::all_of(answers, &Answer::ended); });
  for (const Answer& answer : answers) EXPECT_EQ(answer.status, 200) << answer.error;
}

TEST(ReplyParser, ReadsAReplySplitAtAnyByte) {
  const std::string_view reply =
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
      "3\r\none\r\n4;x=y\r\n two\r\n0\r\nTrailer: z\r\n\r\n";
  for (size_t split = 0; split < reply.size(); ++split) {
    ReplyParser parser;
    std::string body(parser.feed(reply.substr(0, split)));
    body += parser.feed(reply.substr(split));
    ASSERT_EQ(body, "one two") << split;
    ASSERT_TRUE(parser.is_done() && parser.keeps_alive()) << split;
  }
}

TEST(HttpClient, ReadsEachFramingAndReconnectsWhenAKeptConnectionWasClosed) {
  for (const std::string_view reply : std::initializer_list<std::string_view>{
           ok_reply, "HTTP/1.0 200 OK\r\n\r\nok",
           "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"}) {
    const TestServer server(answer_once(reply));
    EventLoop loop;
    HttpClient client(loop, parse_url(server.url()));
    for (int turn = 0; turn < 2; ++turn) {
      const Answer answer = call(loop, client);
      EXPECT_EQ(answer.body + answer.error, "ok");
    }
  }
}

TEST(HttpClient, ReportsBrokenFramingByKind) {
  for (const auto& [reply, words, kind] :
       {std::tuple{"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhi", "closed during",
                   FailureKind::cut},
        {"", "closed before", FailureKind::cut},
        {"garbage\r\n\r\n", "malformed", FailureKind::malformed}}) {
    const Answer answer = call(TestServer(answer_once(reply)).url());
    EXPECT_THAT(answer.error, HasSubstr(words));
    EXPECT_EQ(answer.failure, kind);
    EXPECT_FALSE(answer.unreachable);
  }
}

TEST(HttpClient, KeepsItsConnectionAndCarriesMoreThanASocketHolds) {
  std::string body;
  for (int number = 0; body.size() < 12'000'000; ++number) body += std::to_string(number);
  const TestServer server(echo_requests);
  EventLoop loop;
  HttpClient client(loop, parse_url(server.url() + "/base"), {{"user-agent", "mine"}});
  EXPECT_EQ(call(loop, client).body, "GET /base/path HTTP/1.1\r\nHost: " + server.url("127.0.0.1") +
                                         "\r\nAccept: */*\r\nuser-agent: mine\r\n\r\n");
  for (int turn = 0; turn < 2; ++turn) EXPECT_TRUE(call(loop, client, body).body.ends_with(body));
  EXPECT_EQ(server.connections(), 1);
}

TEST(HttpClient, ReachesIpv6AndTriesEachAddressOfAName) {
  const TestServer ipv4(echo_requests);
  EXPECT_EQ(call(ipv4.url("http://localhost")).status, 200);
  std::optional<TestServer> server;
  try {
    server.emplace(echo_requests, TestServer::Options{.ipv6 = true});
  } catch (const std::system_error& error) {
    GTEST_SKIP() << "no IPv6 on loopback: " << error.what();
  }
  EXPECT_THAT(call(server->url("http://[::1]")).body, HasSubstr(server->url("Host: [::1]")));
}

TEST(HttpClient, TellsAnAbsentServerFromItsOwnLackOfDescriptors) {
  const std::string url = TestServer(echo_requests).url();
  EventLoop loop;
  HttpClient client(loop, parse_url(url));
  prepare(loop, client, 3);
  const Answer refused = call(loop, client);
  EXPECT_EQ(refused.error, "cannot connect: Connection refused");
  EXPECT_EQ(refused.failure, FailureKind::connect);
  EXPECT_TRUE(refused.unreachable);

  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{0, limit.rlim_max};
  Answer starved;
  setrlimit(RLIMIT_NOFILE, &none);
  start_call(client, starved);
  setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_FALSE(starved.ended);
  loop.run_until([&] { return starved.ended; });
  EXPECT_THAT(starved.error, HasSubstr("ulimit -n"));
  EXPECT_EQ(starved.failure, FailureKind::client);
  EXPECT_FALSE(starved.unreachable);
}

TEST(HttpClient, WritesToAPreparedConnectionBeforeSendReturns) {
  std::atomic<int> requests = 0;
  const TestServer server([&](test::Socket& client, int) {
    if (!client.read_message().empty()) ++requests;
  });
  EventLoop loop;
  HttpClient client(loop, parse_url(server.url()));
  prepare(loop, client, 100);
  prepare(loop, client, 100);
  std::vector<Answer> answers(100);
  for (Answer& answer : answers) start_call(client, answer);
  EXPECT_TRUE(test::eventually([&] { return requests == 100; }));
  loop.run_until([&] { return std::ranges::all_of(answers, &Answer::ended); });
  EXPECT_EQ(requests, 100);
}

TEST(HttpClient, PreparesMoreThanAServerOfOneConnectionAtATimeTakes) {
  for (const TestServer::Handler& handler : {answer_once(ok_reply), {echo_requests}}) {
    const TestServer server(handler, {.one_at_a_time = true, .backlog = 1});
    EventLoop loop;
    HttpClient client(loop, parse_url(server.url()));
    prepare(loop, client, 8);
    for (int turn = 0; turn < 3; ++turn) expect_answers(loop, client, 1);
  }
}

TEST(HttpClient, MayBeClosedFromInsideACallback) {
  const TestServer server(echo_requests);
  EventLoop loop;
  HttpClient client(loop, parse_url(server.url()));
  int bodies = 0;
  const auto on_body = [&](int, std::string_view, int64_t) {
    client.close();
    return ++bodies > 0;
  };
  for (int number = 0; number < 4; ++number)
    client.send({"/", "", on_body, [](const HttpResult&) { FAIL(); }});
  loop.run_until([] { return false; });
  EXPECT_EQ(bodies, 1);
  EXPECT_THAT(call(loop, client, "{}").body, EndsWith("\r\n\r\n{}"));
}

}  // namespace
}  // namespace llmbench::harness
