#include "tools/tracer/kernels/status_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <climits>
#include <cstdio>

#include "tools/tracer/state.h"

namespace llmbench::tracer {
namespace {

constexpr size_t longest_string = 4096;

class JsonText {
 public:
  void raw(const char* text) {
    while (*text != '\0') put(*text++);
  }
  void string(const char* key, const char* text) {
    raw(key);
    put('"');
    for (size_t at = 0; at < longest_string && text[at] != '\0'; ++at) {
      const char letter = text[at];
      put(letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' ? letter : '?');
    }
    put('"');
  }
  void number(const char* key, int64_t value) {
    std::array<char, 24> digits{};
    std::snprintf(digits.data(), digits.size(), "%" PRId64, value);
    raw(key);
    raw(digits.data());
  }

  void clear() { size_ = 0; }
  std::span<const char> bytes() const { return {text_.data(), size_}; }

 private:
  void put(char letter) {
    if (size_ < text_.size()) text_[size_++] = letter;
  }

  std::array<char, (most_streams + 2) * (longest_string + 256)> text_{};
  size_t size_ = 0;
};

void replace_file(const char* host, std::span<const char> bytes) {
  // Growing a file past the limit raises SIGXFSZ, which would kill the program.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes.size()) return;
  std::array<char, PATH_MAX> path{};
  std::array<char, PATH_MAX + 8> partial{};
  if (std::snprintf(path.data(), path.size(), "%s/%s-%d.kernels", trace_folder(), host, getpid()) >=
      std::ssize(path))
    return;
  std::snprintf(partial.data(), partial.size(), "%s.partial", path.data());
  const int fd = open(partial.data(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
  if (fd < 0) return;
  const bool whole = write(fd, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(fd) != 0 || !whole || rename(partial.data(), path.data()) != 0) unlink(partial.data());
}

}  // namespace

void write_kernel_status(const char* problem, int64_t now_ns, std::span<const StreamHead> heads) {
  decltype(trace::Header::host) host{};
  gethostname(host.data(), host.size() - 1);
  static constinit JsonText json;
  json.clear();
  json.string(R"({"host":)", host.data());
  json.number(R"(,"pid":)", getpid());
  json.string(R"(,"problem":)", problem);
  json.number(R"(,"looked_ns":)", now_ns);
  json.raw(R"(,"streams":[)");
  for (const StreamHead& head : heads) {
    if (&head != heads.data()) json.raw(",");
    json.string(R"({"kernel":)", head.name != nullptr ? head.name : "");
    json.number(R"(,"device":)", head.device);
    json.number(R"(,"age_ns":)", now_ns - head.since_ns);
    json.number(R"(,"queued":)", head.queued);
    json.number(R"(,"overtaken_ns":)", head.overtaken_ns - head.since_ns);
    json.raw("}");
  }
  json.raw("]}\n");
  replace_file(host.data(), json.bytes());
}

}  // namespace llmbench::tracer
