#include "engine/server/console.h"

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include <spdlog/spdlog.h>

namespace llmbench::engine {
namespace {

constexpr size_t max_line_bytes = size_t{1} << 20;

}  // namespace

std::optional<std::string> read_line() {
  std::string line;
  int byte = 0;
  while ((byte = std::getchar()) != EOF && byte != '\n') {
    if (line.size() <= max_line_bytes) line += static_cast<char>(byte);
  }
  if (byte == EOF && line.empty()) return std::nullopt;
  if (line.ends_with('\r') && line.size() <= max_line_bytes) line.pop_back();
  return line;
}

void Console::converse(int64_t lines) {
  for (; lines > 0; --lines) {
    prompt();
    const std::optional<std::string> line = read_line();
    if (!line) return;
    answer(*line);
  }
}

void Console::answer(const std::string& line) {
  try {
    engine_.submit(request_for(line), [this](const Output& output) { print(output.text); });
  } catch (const std::invalid_argument& error) {
    if (prints_) spdlog::error("{}", error.what());
  }
  engine_.run_until_idle();
  print("\n");
}

Request Console::request_for(const std::string& line) const {
  if (line.empty()) throw std::invalid_argument("the line is empty");
  if (line.size() > max_line_bytes) throw std::invalid_argument("the line is longer than 1 MiB");
  const auto& chat = model_.chat_format;
  const ChatMessage message{"user", line};
  Request request{.prompt = chat ? model_.tokenizer.encode(chat->render({&message, 1}), false)
                                 : model_.tokenizer.encode(line, true),
                  .sampling = {.temperature = 0}};
  const int64_t room = model_.max_length - std::ssize(request.prompt);
  if (room < 1) {
    throw std::invalid_argument(
        fmt::format("the maximum context length is {} tokens, but the prompt alone has {}",
                    model_.max_length, request.prompt.size()));
  }
  request.max_tokens = static_cast<int>(std::min<int64_t>(max_tokens_, room));
  return request;
}

void Console::print(const std::string& text) const {
  if (!prints_) return;
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace llmbench::engine
