#include "engine/server/shared_stdin.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <system_error>

namespace llmbench::engine {

SharedStdin::SharedStdin(std::optional<int> first_rank)
    : first_rank_(first_rank), line_taken_(eventfd(0, EFD_CLOEXEC)) {
  if (line_taken_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

SharedStdin::~SharedStdin() {
  close(line_taken_);
}

void SharedStdin::converse(int rank, Runner& runner, Console& console) const {
  runner.share_steps(false);
  while (true) {
    console.prompt();
    pollfd turn{.fd = line_taken_, .events = POLLIN};
    if (first_rank_ && rank != first_rank_) TEMP_FAILURE_RETRY(poll(&turn, 1, -1));
    const std::optional<std::string> line = read_line();
    eventfd_write(line_taken_, 1);
    if (!line) break;
    console.answer(*line);
  }
  runner.share_steps(true);
}

}  // namespace llmbench::engine
