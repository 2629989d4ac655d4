// Seeded weights, the same on every platform, of sizes that keep activations near 1 in any shape.
#pragma once

#include <span>
#include <string>

#include "engine/model/checkpoint/layout.h"
#include "engine/model/checkpoint/stored_tensor.h"

namespace llmbench::engine {

// The values depend on `spec` alone, and every type holds them exactly. A matrix is a vector of
// rows + cols - 1 values, and its row N starts at value N. Such rows are as unlike each other as
// independent ones, and billions of weights come at the speed of a copy.
StoredTensor random_tensor(const TensorSpec& spec, WeightType type);

// A whole safetensors file of independent bf16 values, for a small model.
std::string random_safetensors(std::span<const TensorSpec> specs);

}  // namespace llmbench::engine
