#include <algorithm>
#include <array>
#include <csignal>
#include <deque>
#include <set>
#include <utility>

#include "reports/readers/logs/messages/launchers.h"
#include "reports/readers/logs/messages/pytorch.h"
#include "reports/readers/logs/messages/tracebacks.h"
#include "reports/readers/logs/pattern.h"

namespace llmbench::reports::logs::tracebacks {
namespace {

constexpr std::string_view terminate_cue = "terminate called after throwing an instance of '";
constexpr std::string_view what_cue = "what():  ";
constexpr std::string_view watchdog_cue = "watchdog thread terminated with exception: ";
constexpr size_t most_waiting_types = 256;
constexpr size_t most_remembered_errors = 1 << 16;

std::optional<std::string_view> text_after(std::string_view text, std::string_view cue) {
  const size_t start = text.find(cue);
  if (start == std::string_view::npos) return std::nullopt;
  return text.substr(start + cue.size());
}

// C++ exceptions that end a process. The lines of one message are written at once.
class Terminations final : public Recogniser {
 public:
  std::span<const std::string_view> cues() const override {
    static constexpr std::array all{terminate_cue, what_cue, watchdog_cue};
    return all;
  }

  bool read(const Line& line, FactSink& sink) override {
    const auto type = text_after(line.text, terminate_cue);
    const auto what = text_after(line.text, what_cue);
    const auto of_watchdog = text_after(line.text, watchdog_cue);
    if (!type && !what && !of_watchdog) {
      if (thrown_) thrown_->read_on(line.text);
      if (++lines_since_ >= Thrown::most_message_lines) finish(sink);
      return thrown_.has_value();
    }
    finish(sink);
    lines_since_ = 0;
    if (type) {
      if (types_.size() == most_waiting_types) types_.pop_front();
      types_.emplace_back(line.speaker, shortened(type->substr(0, type->find('\''))));
    }
    if (what) read_what(line, *what);
    if (of_watchdog && !what) read_watchdog(line, *of_watchdog);
    return thrown_.has_value();
  }

  void finish(FactSink& sink) override {
    if (thrown_) std::move(*thrown_).give_to(sink);
    thrown_.reset();
  }

 private:
  // From the group's tag on, which tells one rank's from another's.
  static size_t hash_of(std::string_view text) {
    const size_t tag = text.rfind('[', text.find(watchdog_cue));
    return std::hash<std::string_view>{}(trimmed(text.substr(tag < text.size() ? tag : 0)));
  }

  // A rank in the default group is the global one.
  static Identity subject_of(const Line& line) {
    Identity subject = line.speaker;
    const std::optional<GroupTag> tag = pytorch::group_tag_in(line.text);
    if (!subject.rank && tag && tag->description == "default_pg") subject.rank = tag->own_rank;
    return subject;
  }

  void read_watchdog(const Line& line, std::string_view message) {
    if (watchdog_errors_.size() == most_remembered_errors) watchdog_errors_.clear();
    watchdog_errors_.insert(hash_of(line.text));
    thrown_.emplace(line, subject_of(line), "c10::DistBackendError", message,
                    Raised::Fate::uncaught);
  }

  void read_what(const Line& line, std::string_view message) {
    const auto waiting = std::ranges::find(types_, line.speaker, &Waiting::first);
    if (waiting == types_.end()) return;
    const std::string type = std::move(waiting->second);
    types_.erase(waiting);
    if (const auto of_watchdog = text_after(message, watchdog_cue)) {
      if (watchdog_errors_.contains(hash_of(message))) return;
      message = *of_watchdog;
    }
    thrown_.emplace(line, subject_of(line), type, message, Raised::Fate::uncaught);
  }

  using Waiting = std::pair<Identity, std::string>;
  std::deque<Waiting> types_;  // whose what() has yet to come
  std::set<size_t> watchdog_errors_;
  std::optional<Thrown> thrown_;
  int lines_since_ = 0;
};

// By faulthandler's account, or by that of torch.multiprocessing.spawn.
class Signals final : public Recogniser {
 public:
  std::span<const std::string_view> cues() const override {
    static constexpr auto all = std::to_array<std::string_view>({fatal_cue, "Exception: process "});
    return all;
  }

  bool read(const Line& line, FactSink& sink) override {
    static constexpr auto faults =
        std::to_array<std::pair<std::string_view, int>>({{"Segmentation fault", SIGSEGV},
                                                         {"Aborted", SIGABRT},
                                                         {"Bus error", SIGBUS},
                                                         {"Floating", SIGFPE},
                                                         {"Illegal instruction", SIGILL}});
    static const Pattern spawned(
        R"(Exception: process (\d+) terminated with (?:signal SIG(\w+)|exit code (\d+)))");
    if (const auto fault = text_after(line.text, fatal_cue)) {
      for (const auto& [name, signal] : faults) {
        if (fault->starts_with(name)) sink.add(line.says(Ended{.signal = signal}));
      }
    }
    int index = 0;
    std::string_view signal;
    std::optional<int> code;
    if (spawned.find(line.text, index, signal, code) && is_rank(index)) {
      Identity child = line.child();
      child.local_rank = index;
      sink.add(line.about(std::move(child),
                          Ended{.code = code, .signal = launchers::signal_named(signal)}));
    }
    return false;
  }

 private:
  static constexpr std::string_view fatal_cue = "Fatal Python error: ";
};

}  // namespace

void add_native(Recognisers& all) {
  all.push_back(std::make_unique<Terminations>());
  all.push_back(std::make_unique<Signals>());
}

}  // namespace llmbench::reports::logs::tracebacks
