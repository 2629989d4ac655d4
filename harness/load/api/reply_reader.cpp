#include "harness/load/api/reply_reader.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "harness/load/api/complaint.h"
#include "harness/load/data/word_count.h"

namespace llmbench::harness {
namespace {

using reports::FailureKind;
using reports::Outcome;
using reports::TokenSource;
using Type = JsonView::Type;

constexpr size_t max_reply_bytes = size_t{16} << 20;
constexpr size_t max_error_bytes = size_t{16} << 10;
constexpr int most_empty_in_a_row = 16;

bool is_success(int status) {
  return status / 100 == 2;
}

void fail_with(const Complaint& complaint, std::string_view preface, FailureKind otherwise,
               reports::RequestRecord& record) {
  record.fail(complaint.is_overload ? FailureKind::rejected : otherwise,
              fmt::format("{}: {}", preface, complaint.message));
}

}  // namespace

ReplyReader::ReplyReader(const HttpFormat& format, const Exchange& exchange)
    : format_(format),
      rules_(format.rules()),
      exchange_(exchange),
      record_(exchange.record),
      events_(rules_.framing.value_or(Framing::sse)) {
  record_.counted_by = rules_.framing ? TokenSource::events : TokenSource::words;
}

bool ReplyReader::feed(int status, std::string_view bytes, int64_t time_ns) {
  time_ns_ = time_ns;
  if (!is_success(status)) return body_.append(bytes).size() < max_error_bytes;
  if (rules_.framing) return feed_stream(bytes);
  if (body_.append(bytes).size() > max_reply_bytes)
    record_.fail(FailureKind::malformed, "the reply is larger than 16 MiB");
  return !failed();
}

bool ReplyReader::feed_stream(std::string_view bytes) {
  if (!events_.feed(bytes, [this](auto data, bool is_error) { read_event(data, is_error); }))
    record_.fail(FailureKind::malformed, "an event of the stream is larger than 4 MiB");
  if (!is_stream_ && body_.size() < max_error_bytes) body_ += bytes;
  fail_if_endless(record_);
  if (failed()) return false;
  const int64_t enough = exchange_.cancel_after;
  if (enough == 0 || ended_properly_ || std::ssize(record_.token_ns) < enough) return true;
  record_.outcome = Outcome::cancelled;
  return false;
}

void ReplyReader::read_event(std::string_view data, bool is_error) {
  if (failed()) return;
  if (!std::exchange(is_stream_, true)) std::string().swap(body_);
  if (is_error) {
    return fail_with(read_complaint(data), "error in the stream", FailureKind::stream_error,
                     record_);
  }
  if (data.starts_with("[DONE]")) {
    ended_properly_ |= rules_.ends_at_done;
    return;
  }
  const JsonView json = JsonView::parse(data);
  if (json.type() != Type::object && json.type() != Type::list) {
    if (body_has_ended_) return record_.fail(FailureKind::cut, "the reply ended inside an event");
    return record_.fail(FailureKind::malformed, "an event of the stream is not a JSON object");
  }
  std::optional<ReplyPart> part = read_part(json);
  if (!part) return;
  has_text_ |= part->text.has_value();
  if (!has_text_ && !rules_.may_lack_text && shape_without_text_.empty())
    shape_without_text_ = outline(json);
  if (part->text) part->text = take_text(*part->text);
  time_event(*part);
  ended_properly_ |= part->is_last;
}

std::string_view ReplyReader::take_text(std::string_view text) {
  const size_t repeated = rules_.text_is_cumulative ? std::exchange(text_bytes_, text.size()) : 0;
  if (std::string* reply = exchange_.reply) {
    // All of it, since what it repeats may have changed, as when a character is completed.
    reply->resize(reply->size() - repeated);
    *reply += text;
  }
  return text.substr(std::min(repeated, text.size()));
}

void ReplyReader::time_event(const ReplyPart& part) {
  if (part.has_other_output || !part.text.value_or("").empty()) {
    record_.token_ns.push_back(time_ns_);
    empty_in_a_row_ = 0;
    ++progress_;
  } else if (part.text && part.is_last) {
    empty_finish_ns_ = time_ns_;
  } else if (part.text && empty_in_a_row_ < most_empty_in_a_row) {
    empty_events_ns_.push_back(time_ns_);
    ++empty_in_a_row_;
    ++progress_;
  }
}

std::optional<ReplyPart> ReplyReader::read_part(JsonView json) {
  ReplyPart part = format_.read(json);
  if (!part.error.is_set()) {
    part.error = json["error"];
    part.error_holder = json;
  }
  if (part.error.is_set() || json["object"].text() == "error") {
    fail_with(complaint_in(part.error, part.error_holder),
              rules_.framing ? "error in the stream" : "error in the reply",
              FailureKind::stream_error, record_);
  } else if (!part.bad_ending.empty()) {
    record_.fail(FailureKind::stream_error,
                 fmt::format("the server ended it with \"{}\"", part.bad_ending));
  }
  if (failed()) return std::nullopt;
  if (part.prompt_tokens) record_.prompt_tokens = *part.prompt_tokens;
  if (part.output_tokens) {
    reported_tokens_ =
        *part.output_tokens + (rules_.counts_add_up ? reported_tokens_.value_or(0) : 0);
  }
  return part;
}

void ReplyReader::finish(const HttpResult& result) {
  if (result.status != 0 && !is_success(result.status)) {
    const Complaint complaint{read_complaint(body_).message, is_overload_status(result.status)};
    fail_with(complaint, fmt::format("HTTP {}", result.status),
              result.status == 407 ? FailureKind::proxy : FailureKind::status, record_);
  } else if (record_.outcome == Outcome::completed && !result.error.empty()) {
    record_.fail(result.failure, result.error);
  } else if (record_.outcome == Outcome::completed) {
    rules_.framing ? judge_stream() : judge_whole_reply();
  }
  if (rules_.framing) count_stream();
  if (reported_tokens_) {
    record_.output_tokens = *reported_tokens_;
    record_.counted_by = TokenSource::server;
  }
  // Words are not tokens, so they cannot fall short.
  if (record_.counted_by == TokenSource::words && !failed()) record_.requested_tokens = 0;
}

void ReplyReader::judge_whole_reply() {
  std::string_view text = body_;
  if (!rules_.text_path.empty()) {
    if (body_.empty()) return record_.fail(FailureKind::malformed, "the reply is empty");
    const JsonView json = JsonView::parse(body_);
    if (json.type() == Type::absent) {
      return fail_with(read_complaint(body_), "the reply is not JSON", FailureKind::malformed,
                       record_);
    }
    const std::optional<ReplyPart> part = read_part(json);
    if (!part) return;
    if (!part->text && !part->has_other_output && !(rules_.may_lack_text && part->is_last)) {
      return record_.fail(
          FailureKind::malformed,
          fmt::format("the reply has no text at {}; it is {}", rules_.text_path, outline(json)));
    }
    text = part->text.value_or("");
  }
  record_.output_tokens = count_words(text);
  if (exchange_.reply != nullptr) *exchange_.reply += text;
}

void ReplyReader::judge_stream() {
  body_has_ended_ = true;
  events_.finish([this](auto data, bool is_error) { read_event(data, is_error); });
  if (!is_stream_ && body_.empty()) {
    record_.fail(FailureKind::cut, "the reply is empty");
  } else if (!is_stream_) {
    const JsonView json = JsonView::parse(body_);
    const bool complains = json["error"].is_set() || json["object"].text() == "error";
    // An answer in one piece would differ from request to request.
    const Complaint complaint =
        complains || json.type() == Type::absent ? read_complaint(body_) : Complaint{outline(json)};
    fail_with(complaint, "the reply is not an event stream",
              complains ? FailureKind::stream_error : FailureKind::malformed, record_);
  } else if (!has_text_ && !shape_without_text_.empty()) {
    record_.fail(FailureKind::malformed, fmt::format("no event has text at {}; the first is {}",
                                                     rules_.text_path, shape_without_text_));
  } else if (!rules_.ending.empty() && !ended_properly_) {
    record_.fail(FailureKind::cut, "the reply ended with " + rules_.ending);
  }
}

// An event with empty text may be a token, such as part of a character, or only a ping. They are
// tokens if the server's own count has room for them.
void ReplyReader::count_stream() {
  std::vector<int64_t>& times = record_.token_ns;
  record_.output_tokens = std::ssize(times);
  const int64_t room =
      reported_tokens_.value_or(0) - std::ssize(times) - std::ssize(empty_events_ns_);
  if (room < 0) return;
  if (empty_finish_ns_ && room == 1) empty_events_ns_.push_back(*empty_finish_ns_);
  const auto added = times.insert(times.end(), empty_events_ns_.begin(), empty_events_ns_.end());
  std::inplace_merge(times.begin(), added, times.end());
}

}  // namespace llmbench::harness
