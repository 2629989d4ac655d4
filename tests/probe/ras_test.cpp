#include "harness/probe/ras.h"

#include <arpa/inet.h>
#include <poll.h>

#include <future>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/probe/support.h"
#include "tests/support/socket.h"

namespace llmbench::harness {
namespace {

using namespace std::chrono_literals;
using namespace reports;
using namespace testing;
using test::eventually;
using test::Process;

// A listening socket that a job inherits, or does not, and that the test answers on.
class Ras : public Test {
 protected:
  enum class Holder { job, outsider };

  void start(Holder holder) {
    listener_.emplace(socket(AF_INET, SOCK_STREAM | (holder == Holder::job ? 0 : SOCK_CLOEXEC), 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    ASSERT_EQ(bind(listener_->get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    ASSERT_EQ(listen(listener_->get(), 8), 0);
    getsockname(listener_->get(), reinterpret_cast<sockaddr*>(&address), &size);
    address_ = address;
    job_.emplace(std::vector<std::string>{programs / "waiter", "sleep", "none"},
                 Process::Environment{
                     {"NCCL_RAS_ADDR", fmt::format("localhost:{}", ntohs(address.sin_port))}});
    ASSERT_TRUE(eventually(
        [&] { return process_name(job_->pid()) == "waiter" && state_of(job_->pid()) == 'S'; }));
  }

  // Returns what it was asked last. Connections that the client has given up on are passed over.
  std::future<std::string> answer(std::string status) {
    return std::async(std::launch::async, [this, status = std::move(status)]() -> std::string {
      while (has_caller(30'000)) {
        test::Socket client(accept(listener_->get(), nullptr, nullptr));
        if (client.read_through("\n") != "CLIENT PROTOCOL 2\n") continue;
        client.write("SERVER PROTOCOL 2\n");
        if (!client.read_through("\n").starts_with("TIMEOUT ")) continue;
        client.write("OK\n");
        std::string command = client.read_through("\n");
        client.write(status);
        return command;
      }
      return "";
    });
  }

  bool has_caller(int milliseconds = 0) const {
    pollfd polled{.fd = listener_->get(), .events = POLLIN};
    return poll(&polled, 1, milliseconds) > 0;
  }

  RasAnswer ask() const { return ask_ras(std::array{job_->pid()}, in_a_minute()); }

  std::optional<OwnedFd> listener_;
  sockaddr_in address_{};
  std::optional<Process> job_;
};

TEST_F(Ras, StatusIsInTheSnapshot) {
  start(Holder::job);
  auto asked = answer("Job summary\n#0-0 MISMATCH\n");
  const Snapshot snapshot = take_snapshot(std::array{job_->pid()}, patient);
  EXPECT_EQ(asked.get(), "VERBOSE STATUS\n");
  EXPECT_EQ(snapshot.ras_status, "Job summary\n#0-0 MISMATCH\n");
  EXPECT_THAT(snapshot.missing, IsEmpty());
}

TEST_F(Ras, AnEndlessStatusIsCutShort) {
  start(Holder::job);
  [[maybe_unused]] const auto asked = answer(std::string(1 << 20, 'x'));
  const RasAnswer reply = ask();
  EXPECT_THAT(reply.status.size(), AllOf(Gt(0), Lt(300'000)));
  EXPECT_THAT(reply.problem, HasSubstr("only a part"));
}

TEST_F(Ras, SilenceIsReported) {
  start(Holder::job);
  EXPECT_THAT(ask().problem, HasSubstr("gave no status"));
  EXPECT_TRUE(has_caller());
}

TEST_F(Ras, ASocketOutsideTheJobIsLeftAlone) {
  start(Holder::outsider);
  EXPECT_THAT(ask(), FieldsAre("", ""));
  EXPECT_FALSE(has_caller());
}

TEST_F(Ras, APortThatAnotherJobSharesIsLeftAlone) {
  start(Holder::job);
  const OwnedFd other(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  for (const int fd : {listener_->get(), other.get()})
    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
  ASSERT_EQ(bind(other.get(), reinterpret_cast<sockaddr*>(&address_), sizeof address_), 0);
  ASSERT_EQ(listen(other.get(), 8), 0);
  EXPECT_THAT(ask().problem, HasSubstr("outside the job"));
  EXPECT_FALSE(has_caller());
}

}  // namespace
}  // namespace llmbench::harness
