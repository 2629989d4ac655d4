#include "harness/run/launch.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "harness/probe/clocks.h"
#include "harness/probe/process.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;

std::vector<char*> as_c_array(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Installation Installation::of_this_program() {
  const fs::path program = fs::read_symlink("/proc/self/exe");
  return {program, program.parent_path().parent_path() / "lib" / "llmbench"};
}

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

pid_t spawn(const Command& command, const std::function<void()>& prepare) {
  std::vector<std::string> arguments = command.argv;
  std::vector<std::string> variables;
  for (const auto& [name, value] : command.environment)
    variables.emplace_back(name).append("=").append(value);
  std::vector<char*> argv = as_c_array(arguments);
  std::vector<char*> envp = as_c_array(variables);

  // A successful exec closes the pipe; a failed one sends its errno.
  std::array<int, 2> outcome{};
  const pid_t pid = pipe2(outcome.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (pid == 0) {
    prepare();
    environ = envp.data();  // so that the command is sought on its own PATH
    execvp(argv[0], argv.data());
    const int error = errno;
    _exit(write(outcome[1], &error, sizeof error) > 0 ? 127 : 126);
  }
  int error = errno;
  if (pid > 0) {
    close(outcome[1]);
    const bool failed = TEMP_FAILURE_RETRY(read(outcome[0], &error, sizeof error)) > 0;
    close(outcome[0]);
    if (!failed) return pid;
    waitpid(pid, nullptr, 0);
  }
  throw std::system_error(error, std::generic_category(), "cannot run " + command.argv.at(0));
}

// Only direct children are signalled, since their pids cannot be reused until they are reaped.
// Theirs then become ours, for the next round.
void kill_descendants() {
  for (bool killed = true; killed;) {
    std::vector<pid_t> children = children_of(getpid());
    std::erase_if(children, [](pid_t child) { return kill(child, SIGKILL) != 0; });
    for (const pid_t child : children) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    killed = !children.empty();
  }
}

reports::ProcessExit make_exit(pid_t pid, int wait_status) {
  reports::ProcessExit exit{pid, now_ns()};
  if (WIFSIGNALED(wait_status)) {
    exit.signal = WTERMSIG(wait_status);
  } else {
    exit.code = WEXITSTATUS(wait_status);
  }
  return exit;
}

}  // namespace llmbench::harness
