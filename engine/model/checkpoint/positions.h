// The two ways in which attention learns of positions.
#pragma once

#include <vector>

#include "engine/model/checkpoint/settings.h"

namespace llmbench::engine {

// In radians a position, for each pair of a head's elements, with the model's scaling applied.
std::vector<float> read_rope_frequencies(const Settings& model, int head_dim, int max_positions);

std::vector<float> alibi_slopes(int heads);

}  // namespace llmbench::engine
