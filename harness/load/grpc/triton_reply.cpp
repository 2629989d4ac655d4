#include "harness/load/grpc/triton_reply.h"

#include <algorithm>

#include "harness/load/data/word_count.h"

namespace llmbench::harness::grpc {

using reports::FailureKind;
using reports::Outcome;
using reports::TokenSource;

bool TritonReply::take(const InferResponse& response, int64_t arrived_ns) {
  reports::RequestRecord& record = exchange_.record;
  more_promised_ = response.is_final == false;
  if (!response.error.empty()) {
    // In a stream, an error has no code.
    const bool overloaded = response.error.find("Exceeds maximum queue size") != std::string::npos;
    record.fail(overloaded ? FailureKind::rejected : FailureKind::stream_error,
                "error in the stream: " + response.error);
  }
  if (record.outcome == Outcome::failed) return !more_promised_;

  if (response.input_tokens) record.prompt_tokens = *response.input_tokens;
  if (response.output_tokens) {
    reported_tokens_ = reported_tokens_.value_or(0) + *response.output_tokens;
  }
  if (response.text) {
    answered_ = true;
    if (exchange_.reply) *exchange_.reply += *response.text;
    if (!streamed_ && text_.append(*response.text).size() > max_message_bytes) {
      record.fail(FailureKind::malformed, "the reply is larger than 64 MiB");
      return false;
    }
  }
  // A token that is part of a character has no text, and shows only in the count.
  const bool has_token = (response.text && !response.text->empty()) || response.output_tokens > 0;
  if (!streamed_ || !has_token) return true;
  // The kernel's stamps come from another clock, and could be a little early.
  record.token_ns.push_back(std::max(arrived_ns, record.sent_ns));
  exchange_.on_progress(1);
  if (std::ssize(record.token_ns) == exchange_.cancel_after) record.outcome = Outcome::cancelled;
  fail_if_endless(record);
  return record.outcome != Outcome::cancelled && record.outcome != Outcome::failed;
}

void TritonReply::finish(const Result& result) {
  reports::RequestRecord& record = exchange_.record;
  record.ended_ns = std::max(result.ended_ns, record.sent_ns);
  count_tokens();
  if (record.outcome == Outcome::cancelled) return;
  if (!result.error.empty()) {
    record.fail(result.failure, result.error);
  } else if (more_promised_) {
    record.fail(FailureKind::cut, "the stream ended before its final response");
  } else if (!answered_) {
    record.fail(FailureKind::malformed, "the reply has no text_output");
  }
}

void TritonReply::count_tokens() {
  reports::RequestRecord& record = exchange_.record;
  if (reported_tokens_) {
    record.output_tokens = *reported_tokens_;
    record.counted_by = TokenSource::server;
  } else if (streamed_) {
    record.output_tokens = std::ssize(record.token_ns);
    record.counted_by = TokenSource::events;
  } else {
    record.output_tokens = count_words(text_);
    record.counted_by = TokenSource::words;
    record.requested_tokens = 0;  // words would always fall short of it
  }
}

}  // namespace llmbench::harness::grpc
