// Generates on the CUDA back end, and has the CPU back end judge the result.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/runtime/runner.h"
#include "tests/cuda/devices.h"

namespace llmbench::test {

const engine::Checkpoint& tiny_model();
engine::Limits small_limits(const engine::Checkpoint& model = tiny_model());

// Prompts that cross blocks, take more than one step and end at different times. One has penalties,
// and the last shares a block with the one before it.
std::vector<engine::Sequence> some_requests(const engine::Checkpoint& model);

// Runs a step and returns a token for each of `plan.sampled`.
using Step = std::function<std::vector<int32_t>(const engine::StepPlan& plan)>;

// Schedules the sequences together and extends each by `new_tokens`.
void generate(const engine::Checkpoint& model, std::vector<engine::Sequence>& sequences,
              int new_tokens, const Step& step);

// The step that the engine takes, at temperature zero.
std::vector<int32_t> greedy_step(engine::Runner& leader, const engine::StepPlan& plan);

// The CPU back end's logits for each generated token of each sequence, given those before it.
std::vector<std::vector<Floats>> reference_logits(const engine::Checkpoint& model,
                                                  const std::vector<engine::Sequence>& generated);

// How far rounding may move one of a row of tiny_model()'s logits.
float logit_tolerance(const Floats& logits, ncclDataType_t type);

}  // namespace llmbench::test
