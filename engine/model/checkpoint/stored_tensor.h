#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/device/weight_type.h"

namespace llmbench::engine {

// A view of a tensor as its checkpoint stores it. A vector has one row.
struct StoredTensor {
  WeightType type;
  int64_t rows;
  int64_t cols;
  const std::byte* data;    // row-major, and possibly unaligned
  int64_t row_step = cols;  // values from the start of one row to the start of the next

  // Both fill `out` from one row, and throw std::out_of_range rather than leave it.
  // Conversion to bf16 rounds to nearest, ties to even.
  void read_bf16(int64_t row, int64_t first_col, std::span<uint16_t> out) const;
  void read_f32(int64_t row, int64_t first_col, std::span<float> out) const;
};

}  // namespace llmbench::engine
