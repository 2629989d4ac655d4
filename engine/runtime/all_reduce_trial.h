#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace llmbench::engine {

// Sums a buffer across `ranks` new processes on the device that `serve` would choose, and checks
// every element on every rank. Returns the device's description, or throws what went wrong. It
// forks, so call it before any thread has started. No process outlives it.
std::string try_all_reduce(int ranks, const std::filesystem::path& library_folder,
                           std::chrono::nanoseconds timeout);

}  // namespace llmbench::engine
