#include "harness/load/api/dialogue.h"

#include <algorithm>

#include "harness/load/data/word_count.h"
#include "harness/probe/clocks.h"

namespace llmbench::harness {
namespace {

constexpr size_t max_reply_bytes = size_t{16} << 20;

}  // namespace

void Dialogue::send(const Prompt& prompt, Exchange exchange) {
  std::string line = prompt.whole_text();
  // A line break would end the line early, and a terminal acts on other control characters.
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  line += '\n';
  exchange.record.counted_by = reports::TokenSource::words;
  exchange.record.sent_ns = now_ns();
  exchange_.emplace(std::move(exchange));
  output_.clear();
  type_(line);
}

// What has been printed is the start of a reply, up to the first sign of trouble.
void Dialogue::close() {
  if (exchange_ && exchange_->reply != nullptr) {
    size_t end = output_.size();
    for (const char* sign : {"Traceback (", "NCCL WARN", "Error", "ERROR", "error:"})
      end = std::min(end, output_.find(sign));
    exchange_->reply->append(output_, 0, end);
  }
  exchange_.reset();
}

// Where every rank prints the prompt, a late one must not pass for a reply. So a reply holds some
// text, and may be blank only if the program has never repeated its prompt.
bool Dialogue::is_reply(std::string_view text) const {
  if (prompt_ == "\n" || text.find_first_not_of(" \t\r\n") != std::string_view::npos) return true;
  return (!text.empty() || prompt_.starts_with('\n')) && prompts_unasked_ <= 1;
}

void Dialogue::hear(std::string_view output, int64_t time_ns) {
  const size_t overlap = std::min(output_.size(), prompt_.size() - 1);
  if (output_.size() > max_reply_bytes) output_.erase(0, output_.size() - overlap);
  size_t from = output_.size() - overlap;
  output_ += output;

  std::optional<Exchange> answered;
  size_t start = 0;
  for (size_t end = 0; (end = output_.find(prompt_, from)) != std::string::npos;) {
    const std::string_view text = std::string_view(output_).substr(start, end - start);
    if (exchange_ && is_reply(text)) {
      exchange_->record.output_tokens = count_words(text);
      exchange_->record.ended_ns = time_ns;
      if (exchange_->reply != nullptr) *exchange_->reply += text;
      answered.emplace(std::move(*exchange_));
      exchange_.reset();
    } else {
      ++prompts_unasked_;
    }
    from = start = end + prompt_.size();
  }
  output_.erase(0, start);
  // Last, since it sends the next request, which nothing printed so far can answer.
  if (answered) answered->on_end(false);
}

}  // namespace llmbench::harness
