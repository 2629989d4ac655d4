#include "harness/watch/announcer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <tuple>

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include "harness/monitor/background_thread.h"
#include "reports/render/plain_text.h"

namespace llmbench::harness {
namespace {

constexpr size_t most_waiting = 64;
constexpr std::chrono::seconds time_to_finish(5);
constexpr size_t termination_log_bytes = 4096;

// Not through a stream, whose lock a blocked write would hold against our exit.
void write_to_stderr(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    // The command shares the open file, and may have made it non-blocking.
    pollfd room{STDERR_FILENO, POLLOUT};
    if (written < 0 && errno == EAGAIN && poll(&room, 1, -1) > 0) continue;
    if (written <= 0) return;
    text.remove_prefix(written);
  }
}

int open_log(const std::filesystem::path& file) {
  const int fd =
      open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
  if (fd >= 0) return fd;
  throw std::system_error(errno, std::generic_category(),
                          "--termination-log: cannot write " + file.string());
}

bool is_same_file(int one, int other) {
  struct stat first{};
  struct stat second{};
  return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

}  // namespace

class Announcer::Outbox final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void put(std::string text) {
    const std::scoped_lock lock(queue_mutex_);
    if (waiting_.size() < most_waiting) waiting_.push_back(std::move(text));
    changed_.notify_all();
  }

  void deliver() {
    std::unique_lock lock(queue_mutex_);
    for (;; waiting_.pop_front(), changed_.notify_all()) {
      changed_.wait(lock, [this] { return !waiting_.empty() || is_closed_; });
      if (waiting_.empty()) return;
      const std::string text = std::move(waiting_.front());
      lock.unlock();
      write_to_stderr(text);
      lock.lock();
    }
  }

  void close() {
    std::unique_lock lock(queue_mutex_);
    is_closed_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, time_to_finish, [this] { return waiting_.empty(); });
  }

  std::vector<spdlog::sink_ptr> replaced_sinks;

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    put(fmt::format("llmbench: {}\n",
                    reports::shown_lines({message.payload.data(), message.payload.size()})));
  }
  void flush_() override {}

  std::mutex queue_mutex_;
  std::condition_variable changed_;
  std::deque<std::string> waiting_;  // the first stays until it has been written
  bool is_closed_ = false;
};

Announcer::Announcer(std::optional<std::filesystem::path> termination_log)
    : outbox_(std::make_shared<Outbox>()),
      termination_log_(std::move(termination_log)),
      log_(termination_log_ ? open_log(*termination_log_) : -1),
      log_is_shared_(is_same_file(log_.get(), STDOUT_FILENO) ||
                     is_same_file(log_.get(), STDERR_FILENO)) {
  outbox_->replaced_sinks = std::exchange(spdlog::default_logger()->sinks(), {outbox_});
  start_background_thread([outbox = outbox_] { outbox->deliver(); }).detach();
}

Announcer::~Announcer() {
  spdlog::default_logger()->sinks() = std::exchange(outbox_->replaced_sinks, {});
  outbox_->close();
}

void Announcer::say(std::string text) {
  outbox_->put(std::move(text));
}

void Announcer::leave_last_word(std::string_view text) const {
  if (!termination_log_) return;
  if (text.size() > termination_log_bytes)
    text = text.substr(0, text.rfind('\n', termination_log_bytes - 1) + 1);
  if (!log_is_shared_) std::ignore = ftruncate(log_.get(), 0);  // which a device refuses
  if (write(log_.get(), text.data(), text.size()) < 0) {
    spdlog::warn("cannot write {}: {}", termination_log_->string(),
                 std::generic_category().message(errno));
  }
}

}  // namespace llmbench::harness
