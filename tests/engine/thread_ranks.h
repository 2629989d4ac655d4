#pragma once

#include <vector>

#include "engine/device/device.h"
#include "engine/model/checkpoint/checkpoint.h"

namespace llmbench::test {

// With one thread.
std::unique_ptr<engine::Device> open_cpu_rank(const std::string& dtype);

// Runs `tokens` through the engine with a thread for each rank: the first `prefill` of them in one
// step, and the rest one at a time. Returns the logits after each step.
std::vector<std::vector<float>> engine_logits(const engine::Checkpoint& checkpoint, int ranks,
                                              const std::vector<int32_t>& tokens, int prefill,
                                              const std::string& dtype = "f32");

}  // namespace llmbench::test
