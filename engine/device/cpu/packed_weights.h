#pragma once

#include <cstddef>
#include <span>

#include "engine/device/device.h"

namespace llmbench::engine::cpu {

// A matrix in the order that matmul reads it, still in its checkpoint's type.
//
// A panel has two vectors' worth of outputs: adjacent ones, or for SwiGLU a vector of gates and a
// vector of their values. It is [input][output], with the inputs padded to an even number. In bf16
// it is [pair of inputs][output][2], as AVX-512's dot product takes it; elsewhere a shift and a
// mask then make two vectors of floats from one load.
struct PackedWeights {
  explicit PackedWeights(const MatrixShape& of);
  explicit PackedWeights(const Matrix& matrix);

  int results_per_panel() const {
    return shape.activation == Activation::swiglu ? lanes : 2 * lanes;
  }
  int panels() const { return (shape.results() + results_per_panel() - 1) / results_per_panel(); }
  int input_pairs() const { return (shape.inputs + 1) / 2; }
  size_t panel_bytes() const { return bytes_of(shape.type) * input_pairs() * 4 * lanes; }
  size_t bytes() const { return panels() * panel_bytes(); }

  void write_row(int output, std::span<const float> row) const;
  void read_row(int output, std::span<float> row) const;

  MatrixShape shape;
  int lanes;
  std::byte* data = nullptr;  // zeroed before the rows are written, and aligned to a vector
  const float* bias = nullptr;
};

}  // namespace llmbench::engine::cpu
