// Every request in flight takes a descriptor, and the evidence needs some too.
#pragma once

#include <cstdint>

#include "harness/scenario/scenario.h"

namespace llmbench::harness {

// Throws if a stage's users would not fit under the hard limit.
void check_descriptor_limit(const Scenario& scenario);

// Throws if the soft limit is so low that a supervisor would start its command and then go blind.
void check_descriptors_to_supervise();

// Call it after the server has been started, so that it keeps the limit that the user gave it.
void raise_descriptor_limit();

// Under the limit as it is now.
int64_t most_requests_in_flight();

}  // namespace llmbench::harness
