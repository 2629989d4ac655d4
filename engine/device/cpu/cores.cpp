#include "engine/device/cpu/cores.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <set>
#include <string>

namespace llmbench::engine::cpu {
namespace {

namespace fs = std::filesystem;

// Two threads of one core share its multipliers, so they count once.
int physical_cores(const fs::path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(root / ("sys/devices/system/cpu/cpu" + siblings) /
                  "topology/thread_siblings_list") >>
        siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

// In whole cores. No limit reads as "max" in cgroup v2, and as -1 in v1.
int quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT_MAX));
}

}  // namespace

int usable_cores(const fs::path& root) {
  int cores = physical_cores(root);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    cores = std::min(cores, quota_of(group));
    for (const fs::path& name : fs::path(path).relative_path()) {
      cores = std::min(cores, quota_of(group /= name));
    }
  }
  return cores;
}

}  // namespace llmbench::engine::cpu
