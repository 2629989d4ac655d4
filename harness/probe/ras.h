// NCCL's own report on a job, from the RAS service of version 2.24 and later.
#pragma once

#include <span>
#include <string>

#include "harness/probe/proc_files.h"

namespace llmbench::harness {

struct RasAnswer {
  std::string status;
  std::string problem;  // a sentence, if there is a service that did not answer in full
};

// Connects only to a listening socket that one of these processes holds.
RasAnswer ask_ras(std::span<const pid_t> job, Deadline deadline);

}  // namespace llmbench::harness
