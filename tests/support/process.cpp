#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "tests/support/sanitizer.h"

namespace llmbench::test {

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

bool is_running(pid_t pid) {
  const std::string stat = read_file("/proc/" + std::to_string(pid) + "/stat");
  return !stat.empty() && stat.at(stat.rfind(')') + 2) != 'Z';
}

Process::Process(const std::vector<std::string>& argv, const Environment& added,
                 const std::string& input) {
  // env(1) applies the variables, so that a preload goes only into the program itself.
  std::vector<std::string> words{"env"};
  if (is_sanitized) {
    // Tests go by how a program dies and by the memory that it keeps, which sanitizers would
    // change.
    const auto extend = [&](const std::string& name, const char* more) {
      const char* given = std::getenv(name.c_str());
      words.push_back(name + "=handle_segv=0:handle_sigbus=0:" + more + ":" +
                      (given != nullptr ? given : ""));
    };
    extend("ASAN_OPTIONS", "quarantine_size_mb=1");
    // Many programs are killed, and so never give the exit status that tells of a race.
    extend("TSAN_OPTIONS", "halt_on_error=1");
  }
  for (const auto& [name, value] : added) words.emplace_back(name).append("=").append(value);
  words.insert(words.end(), argv.begin(), argv.end());
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 0, streams_.write("in", input).c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, 1, streams_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&files, 2, streams_.write("err", "").c_str(), O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawnp(&pid_, "env", &files, &attributes, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), argv.at(0));
}

Process::~Process() {
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  kill(pid_, number);
}

// Left unreaped, so that its id still names its group when that is killed.
int Process::wait() {
  if (!code_) {
    siginfo_t end{};
    waitid(P_PID, pid_, &end, WEXITED | WNOWAIT);
    code_ = end.si_status + (end.si_code == CLD_EXITED ? 0 : 128);
  }
  return *code_;
}

Finished run_program(const std::vector<std::string>& argv, const Process::Environment& added) {
  Process process(argv, added);
  const int code = process.wait();
  return {code, process.out(), process.err()};
}

Finished run_llmbench(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), llmbench_program);
  return run_program(arguments);
}

}  // namespace llmbench::test
