#include "engine/model/host_memory.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <stdexcept>

#include "engine/device/out_of_memory.h"
#include "engine/model/weights.h"

namespace llmbench::engine {
namespace {

namespace fs = std::filesystem;

// The number that follows `key` at the start of a line.
std::optional<size_t> number_after(const fs::path& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(key)) continue;
    char* end = nullptr;
    const size_t number = std::strtoull(&line[key.size()], &end, 10);
    if (end != &line[key.size()]) return number;
  }
  return std::nullopt;
}

struct CgroupVersion {
  std::string_view marker;  // precedes the group in /proc/self/cgroup
  const char* mount;
  const char* limit;
  const char* anonymous;
  const char* shared;
};

constexpr CgroupVersion cgroup_versions[] = {
    {":memory:/", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss ", "total_shmem "},
    {"0::/", "sys/fs/cgroup", "memory.max", "anon ", "shmem "}};

// A container may have its own group at the mount, where this walk ends.
void apply_limits(const fs::path& root, const CgroupVersion& version, fs::path group,
                  AvailableMemory& available) {
  for (bool is_top = false; !is_top; group = group.parent_path()) {
    is_top = !group.has_relative_path();
    const fs::path folder = root / version.mount / group;
    const std::optional<size_t> limit = number_after(folder / version.limit, "");
    if (!limit) continue;
    const size_t used = number_after(folder / "memory.stat", version.anonymous).value_or(0) +
                        number_after(folder / "memory.stat", version.shared).value_or(0);
    const size_t room = *limit - std::min(used, *limit);
    if (room < available.bytes) available = {room, "a cgroup's limit of " + describe_bytes(*limit)};
  }
}

}  // namespace

AvailableMemory AvailableMemory::measure(const fs::path& root) {
  const auto kibibytes = number_after(root / "proc/meminfo", "MemAvailable:");
  AvailableMemory available{kibibytes ? *kibibytes << 10 : SIZE_MAX, "MemAvailable"};
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const CgroupVersion& version : cgroup_versions) {
      const size_t start = line.find(version.marker);
      if (start == std::string::npos) continue;
      apply_limits(root, version, line.substr(start + version.marker.size()), available);
    }
  }
  return available;
}

void require_host_memory(const ModelConfig& config, int ranks, int local_ranks, int kv_blocks,
                         const AvailableMemory& available) {
  size_t weights = 0;
  double cache = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const Sharding sharding(config, ranks, rank);
    weights += share_bytes(config, sharding, bytes_of(config.weight_type));
    cache +=
        2.0 * sizeof(float) * kv_block_tokens * kv_blocks * config.layers * sharding.keys().size;
  }
  const size_t local_cache = static_cast<size_t>(std::min(cache, 0x1p60)) / ranks * local_ranks;
  const size_t needed = weights / ranks * local_ranks + local_cache;
  if (needed <= available.bytes) return;
  throw std::runtime_error(fmt::format(
      "the model does not fit in this machine's memory: its ranks here need {} ({} bytes), of "
      "which {} is for resident_kv_blocks, and {} ({} bytes) are available, by {}. Use GPUs, more "
      "machines, or a config.json with fewer layers",
      describe_bytes(needed), needed, describe_bytes(local_cache), describe_bytes(available.bytes),
      available.bytes, available.limit));
}

}  // namespace llmbench::engine
