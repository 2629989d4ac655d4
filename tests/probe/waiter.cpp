// waiter MODE GATE: waits in the way that MODE names, mostly until the file GATE exists. It prints
// "MODE ok" if it saw no sign of having been looked at. With other arguments it only pauses.
#include <alloca.h>
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace {

constexpr ssize_t message_bytes = 200'000;
const char* gate = nullptr;
std::atomic<bool> is_open = false;
std::atomic<int> signals_seen = 0;

bool await_gate() {
  while (access(gate, F_OK) != 0) usleep(2000);
  is_open = true;
  return true;
}

// One call, which would return a short count if the thread were halted in it.
[[gnu::noinline]] bool write_message() {
  static const std::array<char, message_bytes> message{};
  return write(STDOUT_FILENO, message.data(), message.size()) == message_bytes;  // in write_message
}

bool drain() {
  await_gate();
  ssize_t total = 0;
  while (getchar() != EOF) ++total;
  return total == message_bytes;
}

[[gnu::noinline]] bool read_byte(int fd) {
  std::array<char, 512> unset;            // holds what earlier calls left on the stack
  return read(fd, unset.data(), 1) == 1;  // in read_byte
}

[[gnu::noinline]] bool read_below_alloca() {
  auto* volatile space = static_cast<char*>(alloca(4096 + getpid() % 2));
  space[0] = 0;
  std::fprintf(stderr, "%s", std::to_string(getpid()).substr(0, 0).c_str());
  return read_byte(STDIN_FILENO);  // in read_below_alloca
}

bool poll_input() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, 600'000) == 1;
}

bool select_input() {
  const int copy = dup2(STDIN_FILENO, 70);
  fd_set set{};
  FD_SET(copy, &set);
  return select(copy + 1, &set, nullptr, nullptr, nullptr) == 1;
}

bool epoll_input() {
  const int set = epoll_create1(0);
  epoll_event event{.events = EPOLLIN};
  return epoll_ctl(set, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0 &&
         epoll_wait(set, &event, 1, -1) == 1;
}

bool read_terminal() {
  const int keyboard = posix_openpt(O_RDWR | O_NOCTTY);
  unlockpt(keyboard);
  dup2(open(ptsname(keyboard), O_RDWR | O_NOCTTY), STDIN_FILENO);
  const std::jthread typist([&] { return await_gate() && write(keyboard, "\n", 1) == 1; });
  return read_byte(STDIN_FILENO);
}

bool lock_mutex() {
  std::mutex mutex;
  std::atomic<bool> is_held = false;
  const std::jthread owner([&] {
    const std::scoped_lock lock(mutex);
    is_held = true;
    await_gate();
  });
  while (!is_held) std::this_thread::yield();
  const std::scoped_lock lock(mutex);
  return is_open;
}

// A child takes the lock first, and keeps it until the gate opens.
bool lock_file(int command) {
  const auto lock = [&] {
    const int fd = open((std::string(gate) + ".lock").c_str(), O_RDWR | O_CREAT, 0600);
    struct flock whole{.l_type = F_WRLCK};
    return (command == LOCK_EX ? flock(fd, command) : fcntl(fd, command, &whole)) == 0;
  };
  std::array<int, 2> locked{};
  if (pipe(locked.data()) != 0) return false;
  if (fork() == 0) _exit(lock() && write(locked[1], "x", 1) == 1 && await_gate() ? 0 : 1);
  return read_byte(locked[0]) && lock();
}

bool receive() {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener, name, size) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, name, &size) != 0 || connect(client, name, size) != 0)
    return false;
  const int server = accept(listener, nullptr, nullptr);
  std::thread([=] { accept(listener, nullptr, nullptr); }).detach();
  const std::jthread sender([&] { return await_gate() && write(server, "x", 1) == 1; });
  char byte = 0;
  return recv(client, &byte, 1, 0) == 1;
}

[[gnu::noinline]] bool spin() {
  std::thread(await_gate).detach();
  std::puts("spinning");
  timespec time{};
  while (!is_open) clock_gettime(CLOCK_MONOTONIC, &time);
  return true;
}

// Always just about to enter epoll_wait, which a careless tracer makes fail with EINTR.
bool churn() {
  std::thread(await_gate).detach();
  const int set = epoll_create1(0);
  std::puts("spinning");
  for (epoll_event event{}; !is_open;) {
    if (epoll_wait(set, &event, 1, 1) != 0) return false;
  }
  return true;
}

bool count_signals() {
  std::signal(SIGRTMIN, [](int) { ++signals_seen; });
  spin();
  std::printf("%d signals\n", signals_seen.load());
  return true;
}

bool sleep_in_handler() {
  std::signal(SIGUSR1, [](int) { read_byte(STDIN_FILENO); });
  return std::raise(SIGUSR1) == 0;
}

// The parent of a vfork is in state D until its child has gone.
bool sleep_uninterruptibly() {
  static std::array<char, 1 << 16> stack;
  const auto child = [](void*) { return await_gate() ? 0 : 1; };
  return clone(child, stack.end(), CLONE_VFORK | SIGCHLD, nullptr) > 0;
}

bool outlive_main_thread() {
  std::thread([] { _exit(read_byte(STDIN_FILENO) ? 0 : 1); }).detach();
  pthread_exit(nullptr);
}

bool keep_pool() {
  for (int count = 0; count < 100; ++count) std::thread(pause).detach();
  return sleep(600) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 || argv[1][0] == '-') return pause();
  gate = argv[2];
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const std::map<std::string, bool (*)()> modes{
      {"write", write_message},
      {"drain", drain},
      {"feed", [] { return await_gate() && std::puts("") >= 0; }},
      {"read", read_below_alloca},
      {"poll", poll_input},
      {"select", select_input},
      {"epoll", epoll_input},
      {"terminal", read_terminal},
      {"mutex", lock_mutex},
      {"flock", [] { return lock_file(LOCK_EX); }},
      {"fcntl", [] { return lock_file(F_SETLKW); }},
      {"ofd", [] { return lock_file(F_OFD_SETLKW); }},
      {"socket", receive},
      {"sleep", [] { return sleep(600) == 0; }},
      {"spin", spin},
      {"churn", churn},
      {"signals", count_signals},
      {"handler", sleep_in_handler},
      {"vfork", sleep_uninterruptibly},
      {"headless", outlive_main_thread},
      {"pool", keep_pool},
      {"private", [] { return prctl(PR_SET_DUMPABLE, 0) == 0 && spin(); }},
  };
  const bool is_ok = modes.at(argv[1])();  // in main
  std::fprintf(stderr, "%s %s\n", argv[1], is_ok ? "ok" : "disturbed");
  return is_ok ? 0 : 1;
}
