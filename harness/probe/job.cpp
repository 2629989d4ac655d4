#include <algorithm>
#include <array>

#include "harness/probe/proc_files.h"
#include "harness/probe/process.h"
#include "harness/probe/snapshot.h"

namespace llmbench::harness {
namespace {

// Programs whose children have nothing to do with each other. A shell that runs a script goes by
// the script's name, and so is not among them.
bool hosts_unrelated_work(pid_t pid) {
  constexpr auto hosts = std::to_array<std::string_view>(
      {"bash", "csh", "dash", "fish", "init", "ksh", "screen", "SCREEN", "sh", "sshd:", "systemd",
       "tcsh", "tmux", "tmux:", "zsh"});
  const std::string name = process_name(pid);
  return pid <= 1 || name.starts_with('-') || name.starts_with("containerd-shim") ||
         std::ranges::find(hosts, name) != hosts.end();
}

// A script or a `sh -c` between the launcher and a rank has the rank's variables. So may a login
// shell, in a container or under srun.
bool wraps_rank(pid_t pid, int rank) {
  const std::string line = read_proc(pid, "cmdline");
  const auto words = split_at(line, {"\0", 1});
  const bool runs_one_command = words.size() > 2 && words[1] == "-c";
  return pid > 1 && process_rank(pid) == rank && (runs_one_command || !hosts_unrelated_work(pid));
}

// Python's multiprocessing gives its workers no rank.
bool is_spawned_worker(pid_t pid) {
  return read_proc(pid, "cmdline").find("--multiprocessing-fork") != std::string::npos;
}

bool share_rendezvous(pid_t one, pid_t other) {
  const auto port = environment_variable(one, "MASTER_PORT");
  return port && port == environment_variable(other, "MASTER_PORT") &&
         environment_variable(one, "MASTER_ADDR") == environment_variable(other, "MASTER_ADDR");
}

std::vector<pid_t> roots_of_job(pid_t pid) {
  const auto rank = process_rank(pid);
  if (!rank && !is_spawned_worker(pid)) return {pid};
  pid_t top = pid;
  while (rank && wraps_rank(parent_of(top), *rank)) top = parent_of(top);
  const pid_t launcher = parent_of(top);
  if (!hosts_unrelated_work(launcher)) return {launcher};

  // Ranks that were started by hand.
  std::vector<pid_t> roots = children_of(launcher);
  std::erase_if(roots, [&](pid_t sibling) {
    return sibling == top || !process_rank(sibling) || !share_rendezvous(top, sibling);
  });
  roots.insert(roots.begin(), top);
  return roots;
}

}  // namespace

std::vector<pid_t> job_of(pid_t pid) {
  std::vector<pid_t> job;
  for (const pid_t root : roots_of_job(pid))
    std::ranges::copy(descendants_of(root), std::back_inserter(job));
  std::erase(job, getpid());
  return job;
}

}  // namespace llmbench::harness
