#include "engine/runtime/all_reduce_trial.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <system_error>
#include <thread>
#include <vector>

#include <fmt/core.h>

#include "engine/model/communicator.h"
#include "engine/runtime/forked_rank.h"

namespace llmbench::engine {
namespace {

// 4 MiB, which takes the transports that a model's activations do.
constexpr int element_count = 1 << 20;
constexpr std::chrono::milliseconds polling_period{2};

// Shared by all the processes.
struct Board {
  using Text = std::array<char, 512>;

  ncclUniqueId id{};
  std::atomic<bool> has_id = false;
  std::atomic<int> joined = 0;
  std::atomic<bool> has_problem = false;
  Text first_problem{};
  std::atomic<bool> problem_is_written = false;
  Text device{};
};

void post(Board::Text& place, std::string_view text) {
  text.copy(place.data(), place.size() - 1);
}

// Whole numbers, so that their sum is exact in any order.
float contribution(int rank, int index) {
  return static_cast<float>((rank + 1) * (index % 251 + 1));
}

void reduce_and_check(Board& board, int ranks, int rank, const DeviceOptions& options) {
  const std::unique_ptr<Device> device = open_device(options, rank);
  if (rank == 0) {
    post(board.device, device->description());
    board.id = make_unique_id(*device);
    board.has_id = true;
  }
  while (!board.has_id) std::this_thread::sleep_for(polling_period);
  const std::unique_ptr<Communicator> group = join_group(*device, board.id, ranks, rank);
  ++board.joined;

  std::vector<float> values(element_count);
  for (int index = 0; index < element_count; ++index) values[index] = contribution(rank, index);
  const size_t bytes = values.size() * sizeof(float);
  const Buffer buffer = device->allocate(bytes);
  device->upload(buffer.get(), values.data(), bytes);
  group->all_reduce(buffer.get(), values.size(), ncclFloat32, ncclSum);
  device->download(values.data(), buffer.get(), bytes);
  device->synchronize();
  for (int index = 0; index < element_count; ++index) {
    const float sum = contribution(ranks * (ranks + 1) / 2 - 1, index);
    if (values[index] == sum) continue;
    throw std::runtime_error(
        fmt::format("element {} of the sum is {}, not {}", index, values[index], sum));
  }
}

class Trial {
 public:
  Trial() {
    void* memory =
        mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    board_ = new (memory) Board;
    std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, there would be no statuses to wait for
  }

  ~Trial() {
    for (const auto& [rank, pid] : running_) kill(pid, SIGKILL);
    for (const auto& [rank, pid] : running_) waitpid(pid, nullptr, 0);
    munmap(board_, sizeof(Board));
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  const Board& board() const { return *board_; }

  void start(int ranks, int rank, const DeviceOptions& options) {
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid < 0) throw std::system_error(errno, std::generic_category(), "cannot start a rank");
    if (pid > 0) {
      running_[rank] = pid;
      return;
    }
    die_with_parent(parent);
    dup2(STDERR_FILENO, STDOUT_FILENO);  // NCCL_DEBUG writes there, and so does the caller's report
    try {
      reduce_and_check(*board_, ranks, rank, options);
    } catch (const std::exception& error) {
      if (!board_->has_problem.exchange(true)) {
        post(board_->first_problem, fmt::format("on rank {}, {}", rank, error.what()));
        board_->problem_is_written = true;
      }
    }
    _exit(0);
  }

  // Throws as soon as a rank has failed, since the others may wait for it for ever.
  bool has_finished() {
    for (const auto& [rank, pid] : std::map(running_)) {
      siginfo_t end{};
      waitid(P_PID, pid, &end, WEXITED | WNOHANG);
      if (end.si_pid == 0) continue;
      running_.erase(rank);
      if (end.si_status != 0) throw std::runtime_error(describe_exit(rank, end));
    }
    if (board_->problem_is_written) throw std::runtime_error(board_->first_problem.data());
    return running_.empty();
  }

 private:
  Board* board_;
  std::map<int, pid_t> running_;
};

}  // namespace

std::string try_all_reduce(int ranks, const DeviceOptions& options,
                           std::chrono::nanoseconds timeout) {
  Trial trial;
  for (int rank = 0; rank < ranks; ++rank) trial.start(ranks, rank, options);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!trial.has_finished()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error(fmt::format(
          "{} within {:g} s",
          trial.board().joined == ranks ? "it did not finish" : "the communicator did not form",
          std::chrono::duration<double>(timeout).count()));
    }
    std::this_thread::sleep_for(polling_period);
  }
  return trial.board().device.data();
}

}  // namespace llmbench::engine
