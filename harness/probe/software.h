#pragma once

#include <sys/types.h>

#include <set>
#include <span>
#include <string>

namespace llmbench::harness {

// The packages of the known engines that these processes run, and the switch words on their command
// lines. Nothing else of a command line is kept.
std::set<std::string> identify_software(std::span<const pid_t> pids);

}  // namespace llmbench::harness
