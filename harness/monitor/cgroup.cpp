#include "harness/monitor/cgroup.h"

#include <algorithm>
#include <string>

#include "harness/probe/proc_files.h"
#include "reports/model/files.h"

namespace llmbench::harness {
namespace {

namespace fs = std::filesystem;
using reports::read_file;

bool lists(std::string_view names, std::string_view name) {
  return std::ranges::count(split_at(names, ","), name) > 0;
}

struct Membership {
  fs::path group;
  bool is_v1 = false;
};

// Lines read "4:memory:/a/b" in v1, which wins where both are mounted, and "0::/a/b" in v2.
Membership membership(std::string_view table, std::string_view controller) {
  for (std::string_view line : split_at(table, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(':');
    if (lists(line.substr(0, colon), controller)) return {line.substr(colon + 1), true};
  }
  return {value_of(table, "0::"), false};
}

std::vector<fs::path> folders_of(const Membership& member, std::string_view controller,
                                 std::string_view mounts, const fs::path& root) {
  for (const std::string_view line : split_at(mounts, "\n")) {
    if (line.find(member.is_v1 ? " - cgroup " : " - cgroup2 ") == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = split_at(line);
    if (fields.size() < 5 || (member.is_v1 && !lists(fields.back(), controller))) continue;
    // A container mounts only its own part of the hierarchy.
    const fs::path below = member.group.lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..") continue;
    std::vector<fs::path> folders{root / fs::path(fields[4]).relative_path()};
    for (const fs::path& name : below) {
      if (name != ".") folders.insert(folders.begin(), folders.front() / name);
    }
    return folders;
  }
  return {};
}

std::optional<int64_t> memory_room(const fs::path& group) {
  constexpr int64_t unlimited_in_v1 = int64_t{1} << 62;
  auto limit = leading_number(read_file(group / "memory.max"));
  if (!limit) limit = leading_number(read_file(group / "memory.limit_in_bytes"));
  if (!limit || *limit >= unlimited_in_v1) return std::nullopt;
  const std::string stat = read_file(group / "memory.stat");
  const auto bytes = [&](const char* v1, const char* v2) {
    return leading_number(value_of(stat, v1))
        .value_or(leading_number(value_of(stat, v2)).value_or(0));
  };
  return *limit - bytes("total_rss ", "anon ") - bytes("total_shmem ", "shmem ");
}

std::optional<int64_t> thread_room(const fs::path& group) {
  const auto limit = leading_number(read_file(group / "pids.max"));
  if (!limit) return std::nullopt;
  return *limit - leading_number(read_file(group / "pids.current")).value_or(0);
}

std::optional<int64_t> least(const std::vector<fs::path>& groups,
                             std::optional<int64_t> (*room_in)(const fs::path&)) {
  std::optional<int64_t> tightest;
  for (const fs::path& group : groups) {
    const std::optional<int64_t> room = room_in(group);
    if (room && (!tightest || *room < *tightest)) tightest = std::max<int64_t>(0, *room);
  }
  return tightest;
}

}  // namespace

Cgroup::Cgroup(pid_t pid, const fs::path& root) : root_(root) {
  const std::string table = read_file(root / "proc" / std::to_string(pid) / "cgroup");
  const std::string mounts = read_file(root / "proc/self/mountinfo");
  memory_ = folders_of(membership(table, "memory"), "memory", mounts, root);
  pids_ = folders_of(membership(table, "pids"), "pids", mounts, root);
}

std::optional<int64_t> Cgroup::room_for_bytes() const {
  return least(memory_, memory_room);
}

std::optional<int64_t> Cgroup::room_for_threads() const {
  return least(pids_, thread_room);
}

fs::path Cgroup::oom_counter() const {
  for (const fs::path& group : memory_) {
    for (const char* name : {"memory.events", "memory.oom_control"}) {
      if (!value_of(read_file(group / name), "oom_kill ").empty()) return group / name;
    }
  }
  return root_ / "proc/vmstat";
}

}  // namespace llmbench::harness
