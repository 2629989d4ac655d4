#include <gtest/gtest.h>

#include "harness/load/grpc/triton_reply.h"

namespace llmbench::harness::grpc {
namespace {

// How many are taken before the client hangs up.
int64_t responses_taken(const std::string& text, bool streamed) {
  reports::RequestRecord record{.requested_tokens = 8};
  TritonReply reply({.record = record, .on_progress = [](int64_t) {}}, streamed);
  const InferResponse response{.text = text};
  int64_t taken = 0;
  while (taken < 2'000'000 && reply.take(response, taken)) ++taken;
  EXPECT_EQ(record.outcome, reports::Outcome::failed);
  return taken;
}

TEST(EndlessReply, IsGivenUp) {
  EXPECT_EQ(responses_taken("a", true), 1'000'008);
  EXPECT_EQ(responses_taken(std::string(1 << 20, 'a'), false), 64);
}

}  // namespace
}  // namespace llmbench::harness::grpc
