#pragma once

#include <vector>

#include "harness/probe/modules.h"
#include "harness/probe/thread_image.h"

namespace llmbench::harness {

// Innermost first, by the modules' call-frame information. libdw's own unwinder needs registers
// that only a halted thread gives up, and would open each module again for each process.
std::vector<Site> unwind(const ThreadImage& image, ProcessMemory& memory, Modules& modules);

}  // namespace llmbench::harness
