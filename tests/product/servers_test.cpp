// Servers that answer with something other than a reply. Each run must end, and say what came.
#include <random>

#include <gmock/gmock.h>

#include "tests/end_to_end/run_command.h"
#include "tests/support/sanitizer.h"
#include "tests/support/socket.h"

namespace llmbench::test {
namespace {

using testing::HasSubstr;
using Answer = std::function<void(Socket&)>;

const std::string stream_head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n";
const std::string one_token = R"(data: {"choices": [{"delta": {"content": "a"}}]})"
                              "\n\n";

Answer saying(const std::string& bytes) {
  return [bytes](Socket& client) { client.write(bytes); };
}

// Until the client hangs up, which it must.
Answer repeating(const std::string& start, const std::string& piece) {
  return [=](Socket& client) {
    client.write(start);
    EXPECT_TRUE(eventually([&] { return !client.write_succeeds(piece); }));
  };
}

Answer flooding(const std::string& start, const std::string& piece = "x") {
  std::string pieces;
  while (pieces.size() < 1 << 20) pieces += piece;
  return repeating(start, pieces);
}

std::string noise() {
  std::string bytes(10'000, '\0');
  std::ranges::generate(bytes, [random = std::mt19937(1)]() mutable { return char(random()); });
  return bytes;
}

class BadServer : public RunCommand {
 protected:
  // Requests that do not start with `victim` get a proper answer.
  Finished load(const std::string& victim, const Answer& answer, const char* patience = "30s") {
    const MockServer server([&](Socket& client) {
      const std::string request = client.read_message();
      if (request.starts_with(victim)) return answer(client);
      client.write(request.starts_with("POST") ? stream_head + one_token + "data: [DONE]\n\n"
                                               : "HTTP/1.0 404 Not Found\r\n\r\n");
    });
    std::filesystem::remove_all(out);
    return run_text(
        fmt::format("{{server: {{url: '{0}', startup_timeout: {1}}}, watchdog: {{stall: {1}}}, "
                    "stages: [{{requests: 2, output_tokens: 1}}]}}",
                    server.url(), patience));
  }

  void expect_failures(const Answer& answer, const char* kind, const char* cause) {
    const Finished result = load("POST", answer);
    ASSERT_EQ(result.code, 1) << cause << result.out << result.err;
    EXPECT_EQ(report()["stages"][0]["failures"][kind], 2) << result.out;
    EXPECT_THAT(result.out, HasSubstr(cause));
    EXPECT_EQ(result.out.find_first_of(std::string("\0\x1b\r", 3)), std::string::npos);
  }
};

TEST_F(BadServer, GarbageFailsItsRequests) {
  expect_failures(saying(noise()), "malformed", "HTTP");
  expect_failures(saying(stream_head + noise()), "malformed", "");
  expect_failures(saying(stream_head + "data: \x1b[2J" + noise() + "\n\n"), "malformed", "JSON");
  expect_failures(saying("HTTP/1.1 500 Oops\r\n\r\n" + noise()), "status", "500");
}

TEST_F(BadServer, OneThatDiesInAReplyHasCutIt) {
  expect_failures(saying(""), "cut", "closed");
  expect_failures(saying(stream_head + one_token), "cut", "");
}

TEST_F(BadServer, AnEndlessLineIsGivenUp) {
  expect_failures(flooding("HTTP/1.1 200 OK\r\nX: "), "malformed", "");
  expect_failures(flooding("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;"), "malformed",
                  "");
  expect_failures(flooding(stream_head + "data: "), "malformed", "4 MiB");
  expect_failures(flooding("HTTP/1.1 500 Oops\r\n\r\n"), "status", "500");
}

TEST_F(BadServer, BytesThatNeverMakeATokenAreAHangAtAnyPace) {
  for (const Answer& answer :
       {repeating("HTTP/1.1 200 OK\r\nX: ", "x"), repeating(stream_head + "data: ", "x"),
        flooding(stream_head, ": ping\n\n"), flooding("", "HTTP/1.1 100 Continue\r\n\r\n")}) {
    const Finished result = load("POST", answer, "500ms");
    ASSERT_EQ(result.code, 3) << result.out << result.err;
    EXPECT_EQ(root_cause()["kind"], "host_stall");
  }
}

TEST_F(BadServer, AReplyThatTricklesInIsWhole) {
  const Finished result = load("POST", [](Socket& client) {
    const std::string reply = stream_head + one_token + one_token + "data: [DONE]\n\n";
    for (const char byte : reply) client.write({&byte, 1});
  });
  EXPECT_EQ(result.code, 0) << result.out;
  EXPECT_EQ(report()["stages"][0]["output_tokens"], 4);
}

TEST_F(BadServer, OneThatIsNeverProperlyReadyTimesOut) {
  for (const Answer& answer : {saying(noise()), repeating("HTTP/1.1 200 OK\r\nX: ", "x")}) {
    const Finished result = load("GET /health", answer, "500ms");
    EXPECT_EQ(result.code, 2) << result.out;
    EXPECT_THAT(result.err, HasSubstr("the server at http://127.0.0.1"));
  }
}

TEST_F(BadServer, ABadPageBesideTheLoadDoesNotSpoilIt) {
  for (const char* page : {"GET /health", "GET /v1/models", "GET /metrics"}) {
    for (const Answer& answer : {saying(stream_head + noise()), flooding(stream_head)}) {
      const Finished result = load(page, answer);
      // Under a sanitizer a flood can make the requests late, which is inconclusive.
      EXPECT_TRUE(result.code == 0 || (is_sanitized && result.code == 4))
          << page << result.out << result.err;
    }
  }
}

}  // namespace
}  // namespace llmbench::test
