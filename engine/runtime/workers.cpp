#include "engine/runtime/workers.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include <spdlog/spdlog.h>

#include "engine/runtime/forked_rank.h"

namespace llmbench::engine {
namespace {

[[noreturn]] void become_worker(pid_t leader, int rank, int id_socket, const Workers::Main& main) {
  die_with_parent(leader);
  // Ctrl-C reaches every rank, but it is for rank 0 to end the others in good order.
  std::signal(SIGINT, SIG_IGN);
  try {
    ncclUniqueId id{};
    if (recv(id_socket, &id, sizeof id, MSG_WAITALL) != sizeof id) _exit(1);
    close(id_socket);
    main(rank, id);
  } catch (const std::exception& error) {
    spdlog::error("rank {}: {}", rank, error.what());
    _exit(1);
  }
  _exit(0);
}

}  // namespace

Workers::Workers(int ranks, const Main& main) {
  setenv("HOSTCCL_TRANSPORT", "shm", 1);  // whatever launcher started this process
  const pid_t leader = getpid();
  for (int rank = 1; rank < ranks; ++rank) {
    std::array<int, 2> sockets{};
    const bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0;
    const pid_t pid = paired ? fork() : -1;
    if (pid < 0) {
      throw std::system_error(errno, std::generic_category(),
                              fmt::format("cannot start rank {}", rank));
    }
    if (pid == 0) become_worker(leader, rank, sockets[1], main);
    close(sockets[1]);
    workers_.push_back({pid, sockets[0]});
  }
}

void Workers::start(const ncclUniqueId& id) {
  for (const Worker& worker : workers_) {
    send(worker.id_socket, &id, sizeof id, MSG_NOSIGNAL);  // a failure shows in find_ended()
    close(worker.id_socket);
  }
}

std::optional<std::string> Workers::find_ended() {
  for (size_t index = 0; index < workers_.size(); ++index) {
    siginfo_t end{};
    waitid(P_PID, workers_[index].pid, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid != 0) return describe_exit(static_cast<int>(index) + 1, end);
  }
  return std::nullopt;
}

void Workers::terminate(int /*status*/, const std::string& /*cause*/) {
  for (const Worker& worker : workers_) kill(worker.pid, SIGTERM);
}

void Workers::join() {
  for (const Worker& worker : workers_) waitpid(worker.pid, nullptr, 0);
}

}  // namespace llmbench::engine
