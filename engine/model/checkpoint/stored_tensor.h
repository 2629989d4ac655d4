#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "engine/device/weight_type.h"
#include "engine/model/checkpoint/safetensors.h"

namespace llmbench::engine {

// A tensor of a checkpoint, which is read a row at a time. A vector has one row.
struct StoredTensor {
  // Fills `out` from one row, and throws std::out_of_range rather than leave it.
  void read(int64_t row, int64_t first_col, std::span<float> out) const;

  WeightType type;  // holds each value exactly
  int64_t rows;
  int64_t cols;
  std::function<void(int64_t row, int64_t first_col, std::span<float> out)> source;
};

// A matrix or a vector in a file. Throws std::runtime_error that names the tensor: at once for an
// unsupported type, and on reading for a value that is not finite or a file that has shrunk.
StoredTensor open_tensor(const Safetensor& tensor);

}  // namespace llmbench::engine
