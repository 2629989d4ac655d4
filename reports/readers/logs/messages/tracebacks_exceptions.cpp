// What an exception's type and message say of it.
#include <algorithm>
#include <array>
#include <utility>

#include "reports/readers/logs/messages/tracebacks.h"
#include "reports/readers/logs/pattern.h"

namespace llmbench::reports::logs::tracebacks {
namespace {

constexpr size_t npos = std::string_view::npos;

bool tells_of_a_consequence(std::string_view message) {
  static const Pattern words(
      // Timeouts.
      "aught collective operation timeout|timed out in blocking wait|watchdog got stuck|"
      "Timed out (?:waiting|after \\d+ seconds waiting|initializing process group)|"
      "Socket Timeout|wait timeout after|client socket has|[Mm]onitored ?Barrier|NCCL timeout|"
      "Application timeout caused pair closure|ncclUniqueId from|connectFullMesh|"
      "DeepEP error: (?:CPU recv )?timeout|"
      // Peers that went away.
      "Connection (?:closed|reset) by|Connection was likely closed|Broken pipe|Socket closed|"
      "Connection refused|caused connection abort|failed to recv, got 0 bytes|"
      "remote process exit|ncclRemoteError|Socket recv failed while polling|"
      "Got completion |Call to (?:recv|send) from|exit of a remote peer|"
      // Some versions of NCCL give these for a lost peer, when a call is already under way.
      "NCCL error: (?:unhandled system|internal) error|"
      "communicator was aborted|communicator encountered error set by|"
      // Faults of the group, which whoever notices them reports.
      "Detected mismatch between collectives|op\\.preamble\\.length|DDP expects same model|"
      "appears not to match s|"
      // Shutting down.
      "driver shutting down|Event loop is closed|cannot schedule new futures after|^cancelled$");
  return words.find(message);
}

bool is_about_the_gpu(std::string_view message) {
  static const Pattern words("(?:CUDA|HIP) (?:error|out of memory)|CUBLAS_STATUS_|Cuda failure");
  return words.find(message);
}

// subprocess's errors hold the command line.
std::string without_command(std::string_view text) {
  constexpr std::string_view opening = "Command '";
  const size_t start = text.find(opening);
  if (start == npos) return shortened(text);
  static const Pattern outcome(
      R"((' (?:returned non-zero exit status -?\d+|died with <[\w.: ]+>|timed out after [\d.]+ )"
      R"(seconds)\.?)$)");
  std::string_view end = "'";
  outcome.find(text.substr(start), end);
  return shortened(std::string(text.substr(0, start + opening.size())).append("...").append(end));
}

}  // namespace

std::optional<ExceptionLine> exception_line(std::string_view text, bool follows_a_frame) {
  static const Pattern layout(R"(^((?:[\w<>]+\.)*(\w+)(?:\(\w+\))?)(?::$|: |$))");
  static const Pattern usual(R"((?:\wError|Exception|Interrupt|Exit|ExceptionGroup)$)");
  static const Pattern plausible(R"(^[a-z_][\w.<>]*\.(?:_?[A-Z]\w*|timeout|\w*error)$|)"
                                 R"(^_?[A-Z]+[a-z]+[A-Z]\w*$)");
  ExceptionLine found;
  std::string_view name;
  if (!layout.consume(text, found.type, name) || name.starts_with("nccl")) return std::nullopt;
  if (!usual.find(name) && !(follows_a_frame && plausible.find(found.type))) return std::nullopt;
  found.message = trimmed(text);
  return found;
}

// Python writes a module, a dot, a type, a colon and a message one by one.
std::optional<ExceptionLine> torn_exception_line(std::string_view text) {
  static const Pattern layout(R"(((?:[a-z_]\w*\.)*[A-Z]\w*?(?:Error|Exception)))"
                              R"((?:[\w.]*(?:Error|Exception))?(?:: )+)");
  const std::string_view whole = trimmed(text);
  if (whole.starts_with("nccl") || whole.starts_with("except ")) return std::nullopt;
  ExceptionLine found;
  if (!layout.consume(text, found.type)) return std::nullopt;
  found.message = trimmed(text);
  return found;
}

Thrown::Nature Thrown::nature_of(std::string_view type, std::string_view message) {
  static const Pattern wrapper_types(
      R"((?:^|\.)(?:ChildFailedError|Process(?:Raised|Exited)Exception|CalledProcessError|)"
      R"(\w*Engine(?:Dead|Generate)Error|MQClientClosedError|Ray(?:Actor|Task|Channel)Error.*|)"
      R"(Actor(?:Died|Unavailable)Error|WorkerCrashedError|Training(?:Failed|Worker)Error|)"
      R"(WorkerGroupError|BrokenProcessPool|\w*ExceptionGroup|SystemExit)$)");
  static const Pattern wrapper_words(
      "^(?:Worker failed with error|Engine core initialization failed|Engine process |"
      "WorkerProc initialization failed|RPC call to \\w+ timed out|Executor failed|"
      "worker died|Worker proc .* died|Engine loop (?:has died|is not running)|"
      "Background loop (?:has errored|is stopped)|Initialization failed\\. Please see the error|"
      "Rank \\d+ scheduler (?:is dead|died)|TP rank \\d+ could finish the model loading)");
  static const Pattern consequence_types(
      R"((?:^|\.)(?:KeyboardInterrupt|CancelledError|SignalException|\w*TimeoutError|timeout|)"
      R"(BrokenPipeError|Connection(?:Reset|Refused|Aborted)Error|DistStoreError|)"
      R"(Rendezvous(?:Connection|Closed|State|GracefulExit)Error|GeneratorExit|)"
      R"(ContextTerminated)$|^gloo::IoException$)");
  static const Pattern control_types(R"(^(?:_?queue\.Empty|zmq\.error\.Again|StopIteration)$)");
  if (wrapper_types.find(type) || wrapper_words.find(message)) return Nature::wrapper;
  if (control_types.find(type)) return Nature::control;
  // A bare EOFError is a closed pipe's, and one with a message is a short file's.
  const bool is_consequence =
      consequence_types.find(type) || tells_of_a_consequence(message) ||
      (type == "EOFError" && message.empty()) ||
      (type.ends_with("DistNetworkError") && !contains(message, "server socket"));
  return is_consequence ? Nature::consequence : Nature::error;
}

Thrown::Thrown(const Line& line, Identity subject, std::string_view type, std::string_view message,
               Raised::Fate fate, Stack stack)
    : fact_(line.about(std::move(subject), Raised{})),
      raised_{.exception = {.type = shortened(type),
                            .message = without_command(message),
                            .stack = std::move(stack)},
              .fate = fate},
      nature_(nature_of(type, message)),
      wants_next_line_(message.ends_with("Error:")) {
  fact_.quote = without_command(trimmed(line.text));
}

void Thrown::read_on(std::string_view text) {
  static const Pattern detail(R"(^nccl[A-Z]\w+: |^(?:\w+Error: )?(?:CUDA|HIP) error: )");
  if (lines_read_ == most_message_lines) return;
  ++lines_read_;
  text = trimmed(text);
  const bool is_wanted = std::exchange(wants_next_line_, text == "Last error:");
  if (text.empty() || !(is_wanted || detail.find(text))) return;
  std::string& message = raised_.exception.message;
  message += (message.empty() ? "" : "\n") + without_command(text);
  if (nature_ == Nature::error && tells_of_a_consequence(text)) nature_ = Nature::consequence;
}

void Thrown::follow(Thrown earlier, bool is_direct_cause) {
  if (earlier.nature_ == Nature::control) return;
  if (earlier.nature_ != Nature::error) {
    if (nature_ == Nature::error) nature_ = Nature::consequence;
    return;
  }
  // An error that was merely being handled may be harmless, as a miss in a cache is.
  const bool wraps = nature_ == Nature::wrapper ||
                     (nature_ == Nature::consequence &&
                      (is_direct_cause || is_about_the_gpu(earlier.raised_.exception.message)));
  if (!wraps) return;
  earlier.raised_.fate = raised_.fate;
  *this = std::move(earlier);
}

void Thrown::give_to(FactSink& sink) && {
  static const Pattern hardware("(uncorrectable (?:ECC|NVLink) error)");
  raised_.exception.is_consequence = nature_ != Nature::error;
  std::string fault;
  if (nature_ == Nature::error && hardware.find(raised_.exception.message, fault)) {
    Fact failure = fact_;
    failure.content = Reported{.kind = Incident::Kind::gpu_failure,
                               .description = "CUDA reported an " + fault,
                               .is_about_subject = true};
    sink.add(std::move(failure));
  }
  fact_.content = std::move(raised_);
  sink.add(std::move(fact_));
}

}  // namespace llmbench::reports::logs::tracebacks
