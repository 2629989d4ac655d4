#include "harness/probe/process.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <set>
#include <span>

#include "harness/probe/proc_files.h"
#include "reports/model/stack.h"

namespace llmbench::harness {
namespace {

using reports::file_name;
using Arguments = std::span<const std::string_view>;

std::optional<ProcessStatus> parse_status(std::string_view stat) {
  // Field 2 is the name in parentheses, which may hold anything.
  const size_t name = stat.find('(') + 1;
  const size_t rest = stat.rfind(')') + 1;
  const auto fields = split_at(stat.substr(rest));
  if (fields.size() < 52 - 2) return std::nullopt;
  const auto number = [&](size_t field) { return leading_number(fields[field - 3]).value_or(0); };
  static const auto ticks_per_second = static_cast<double>(sysconf(_SC_CLK_TCK));
  return ProcessStatus{
      .state = fields[0][0],
      .parent = static_cast<pid_t>(number(4)),
      .threads = static_cast<int>(number(20)),
      .wait_status = static_cast<int>(number(52)),
      .session = static_cast<pid_t>(number(6)),
      .cpu_seconds = static_cast<double>(number(14) + number(15)) / ticks_per_second,
      .command = std::string(stat.substr(name, rest - 1 - name))};
}

// Asks the kernel for each thread's children where it lists them, and otherwise reads every
// process's parent, once.
class Family {
 public:
  Family() {
    if (kernel_lists_children_) return;
    for (const pid_t pid : numbered_entries("/proc")) {
      if (const auto status = process_status(pid)) children_[status->parent].push_back(pid);
    }
  }

  std::vector<pid_t> children_of(pid_t parent) {
    if (!kernel_lists_children_) return children_[parent];
    std::vector<pid_t> children;
    for (const pid_t tid : threads_of(parent)) {
      const std::string list = read_proc(parent, tid, "children");
      for (const auto child : split_at(list)) children.push_back(*leading_number<pid_t>(child));
    }
    return children;
  }

 private:
  bool kernel_lists_children_ = access("/proc/thread-self/children", R_OK) == 0;
  std::map<pid_t, std::vector<pid_t>> children_;
};

// Empty for a program given with -c or on standard input.
std::string_view python_script(Arguments arguments) {
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string_view word = arguments[at];
    if (!word.starts_with('-')) return file_name(word);
    if (word == "-" || word.starts_with("--")) break;
    const size_t letter = word.find_first_of("cmWX");  // the options that take a value
    if (letter == std::string_view::npos) continue;
    if (word[letter] == 'c') break;
    std::string_view value = word.substr(letter + 1);
    if (value.empty() && ++at < arguments.size()) value = arguments[at];
    if (word[letter] == 'm') return value;
  }
  return {};
}

std::string_view script_of(std::string_view program, Arguments arguments) {
  const std::string_view family = program.substr(0, program.find_first_of("0123456789"));
  if (family == "python" || family == "pypy") return python_script(arguments);
  // No static object: a snapshot that ran out of time may still be here as the process exits.
  constexpr std::array others{"bash", "dash", "node", "perl", "ruby", "sh", "zsh"};
  const bool names_script = std::ranges::find(others, family) != others.end() &&
                            !arguments.empty() && !arguments[0].starts_with('-');
  return names_script ? file_name(arguments[0]) : "";
}

// vLLM and SGLang put a worker's place in its title. The tensor-parallel index is the global rank
// only where there is no other kind of parallelism.
std::optional<int> rank_in_title(std::string_view title) {
  const size_t at = title.find("_TP");
  if (at == std::string_view::npos || title.find("::") == std::string_view::npos ||
      title.find("_PP") != std::string_view::npos || title.find("_DP") != std::string_view::npos)
    return std::nullopt;
  return leading_number<int>(title.substr(at + 3));
}

}  // namespace

std::optional<ProcessStatus> process_status(pid_t pid) {
  return parse_status(read_proc(pid, "stat"));
}

std::optional<ProcessStatus> thread_status(pid_t pid, pid_t tid) {
  return parse_status(read_proc(pid, tid, "stat"));
}

bool is_alive(pid_t pid) {
  const std::optional<ProcessStatus> status = process_status(pid);
  return status && !status->has_ended();
}

bool may_inspect(pid_t pid) {
  char first = 0;
  return readlink(proc_path(pid, "cwd").c_str(), &first, 1) > 0 || errno != EACCES;
}

pid_t parent_of(pid_t pid) {
  const auto status = process_status(pid);
  return status ? status->parent : 0;
}

std::vector<pid_t> children_of(pid_t parent) {
  return Family().children_of(parent);
}

std::vector<pid_t> descendants_of(pid_t root) {
  if (!process_status(root)) return {};
  Family family;
  std::vector<pid_t> tree{root};
  std::set<pid_t> seen{root};  // a process that is adopted meanwhile may be listed twice
  for (size_t at = 0; at < tree.size(); ++at) {
    for (const pid_t child : family.children_of(tree[at])) {
      if (seen.insert(child).second) tree.push_back(child);
    }
  }
  return tree;
}

std::vector<pid_t> threads_of(pid_t pid) {
  std::vector<pid_t> tids = numbered_entries(proc_path(pid, "task"));
  std::ranges::rotate(tids, std::ranges::find(tids, pid));
  return tids;
}

std::string process_name(pid_t pid) {
  const auto status = process_status(pid);
  if (!status) return "";
  const std::string line = read_proc(pid, "cmdline");
  const auto words = split_at(line, {"\0", 1});
  if (words.empty()) return status->command;
  // A process that sets its title may put its arguments in the first word.
  const std::string_view program = file_name(words[0].substr(0, words[0].find(' ')));
  const std::string_view script = script_of(program, Arguments(words).subspan(1));
  if (!script.empty()) return std::string(script);
  const bool is_path_with_spaces =
      file_name(words[0]).starts_with(status->command) && !program.starts_with(status->command);
  return is_path_with_spaces || program.empty() ? status->command : std::string(program);
}

std::optional<int> process_rank(pid_t pid) {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const auto rank = leading_number<int>(environment_variable(pid, name).value_or(""));
    if (rank >= 0) return rank;
  }
  return rank_in_title(process_name(pid));
}

uint32_t pid_namespace() {
  struct stat info{};
  return stat("/proc/self/ns/pid", &info) == 0 ? static_cast<uint32_t>(info.st_ino) : 0;
}

}  // namespace llmbench::harness
