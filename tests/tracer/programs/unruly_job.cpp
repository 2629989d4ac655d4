// Does what servers do around their NCCL calls, and prints what it then sees, which must be the
// same with the tracer as without. Usage: unruly_job MODE

#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "engine/abi/nccl.h"

namespace {

std::atomic<ncclComm_t> communicator{nullptr};
std::atomic<int> calls{0};
std::atomic<int> changed_errnos{0};

void call() {
  errno = EDOM;
  if (int version = 0; communicator == nullptr) {
    ncclGetVersion(&version);
  } else {
    ncclAllReduce(nullptr, nullptr, 1, ncclFloat32, ncclSum, communicator, nullptr);
  }
  if (errno != EDOM) ++changed_errnos;
  ++calls;
}

void join() {
  ncclComm_t joined = nullptr;
  ncclCommInitRank(&joined, 2, {}, 0);
  communicator = joined;
}

// All make their first call at once, on small stacks too.
void many_threads() {
  constexpr int count = 600;
  static std::latch ready(count);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 32 << 10);
  std::vector<pthread_t> threads(count);
  const auto work = [](void*) -> void* {
    ready.arrive_and_wait();
    for (int i = 0; i < 20; ++i) call();
    return nullptr;
  };
  for (pthread_t& thread : threads) {
    if (pthread_create(&thread, &small, work, nullptr) != 0) std::abort();
  }
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  std::printf("%d calls\n", calls.load());
}

// A child may be born while another thread holds any lock of the tracer's.
void forks_among_threads() {
  join();
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) std::jthread{call}.join();
    });
  }
  int healthy = 0;
  for (int child = 0; child < 8; ++child) {
    const pid_t pid = fork();
    if (pid == 0) {
      alarm(50);
      call();
      if (child % 2 == 0) execlp("true", "true", nullptr);
      _exit(0);
    }
    int status = -1;
    waitpid(pid, &status, 0);
    healthy += status == 0 ? 1 : 0;
  }
  std::printf("%d children\n", healthy);
}

// A handler may interrupt any call, the first too, and may make one.
void signal_handlers() {
  static std::atomic<int> handled{0};
  std::signal(SIGALRM, [](int) {
    const int saved = errno;
    call();
    ++handled;
    errno = saved;
  });
  const itimerval often{{0, 100}, {0, 100}};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (handled < 1000) call();
  join();
  while (handled < 2000) call();
  const itimerval never{};
  setitimer(ITIMER_REAL, &never, nullptr);

  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  for (int number = 1; number < SIGRTMIN; ++number) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_DFL || sigismember(&blocked, number) == 1)
      std::printf("signal %d is taken\n", number);
  }
}

// As a daemon does. The tracer must not write to a number that is now the program's.
void reused_descriptors() {
  join();
  for (int fd = 3; fd < 1024; ++fd) close(fd);
  std::vector<std::FILE*> files(64);
  for (std::FILE*& file : files) file = std::tmpfile();
  if (chdir("/") != 0) std::abort();
  for (int i = 0; i < 600'000; ++i) call();
  off_t bytes = 0;
  for (std::FILE* file : files) bytes += lseek(fileno(file), 0, SEEK_END);
  std::printf("%jd bytes from descriptor %d on\n", static_cast<intmax_t>(bytes), fileno(files[0]));
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)()> modes{{"threads", many_threads},
                                                {"forks", forks_among_threads},
                                                {"signals", signal_handlers},
                                                {"descriptors", reused_descriptors}};
  modes.at(argv[1])();
  std::printf("%d calls changed errno\n", changed_errnos.load());
}
