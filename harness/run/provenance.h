// What it takes to repeat a run. It is read from /proc and /etc alone, so it asks nothing of a GPU.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "harness/run/launch.h"

namespace llmbench::harness {

// For a job on this machine. Secrets and prompts are masked.
reports::Provenance provenance_of(const Command& command);
// For a server that may be anywhere, of which nothing is known.
reports::Provenance provenance_of_client();

// The keys and passwords in its arguments and its environment.
std::vector<std::string> secrets_of(const Command& command);

// As the process was started. Empty where /proc refuses.
Command command_of(pid_t pid);

// By model, as the driver lists them.
std::map<std::string, int> count_gpus();

// Of NVIDIA's driver, as in "550.54.15". Empty if it is not loaded.
std::string driver_version(const std::filesystem::path& root);

}  // namespace llmbench::harness
