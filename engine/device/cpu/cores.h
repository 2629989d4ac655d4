#pragma once

#include <filesystem>

namespace llmbench::engine::cpu {

// The physical cores that this process may run on, or fewer if its cgroups allow less CPU time.
// `root` stands for the file system's.
int usable_cores(const std::filesystem::path& root = "/");

}  // namespace llmbench::engine::cpu
